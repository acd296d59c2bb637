# The daemon with a backend that delays, reorders and fails work. The product has no such hooks.

TEST_DAEMON := $(BUILD)/tests/gpujobd-test
TEST_PROGRAMS += $(TEST_DAEMON)

$(TEST_DAEMON): $(DAEMON_OBJECTS) \
    $(call objects,tests/daemon/faulty_backend.c $(if $(NVCC),tests/daemon/cuda_faults.cu))
	$(LINK) $^ $(DAEMON_LIBS) -Wl,--wrap=backend_open,--wrap=cpu_cost,--wrap=cudaLaunchKernelExC

TEST_PROGRAMS += $(BUILD)/tests/crowd

$(BUILD)/tests/crowd: $(BUILD)/obj/tests/daemon/crowd.o $(LIBRARY)
	$(LINK) $< $(CLIENT_LIBS)
