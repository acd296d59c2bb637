TEST_PROGRAMS += $(BUILD)/tests/worker
$(BUILD)/tests/worker: $(BUILD)/obj/tests/service/worker.o $(LIBRARY)
	$(LINK) $< $(CLIENT_LIBS) -lm

# The tests of threads and wake-ups under ThreadSanitizer, which sees neither OpenMP's barriers nor fences.
.PHONY: test-threads
test-threads:
	$(MAKE) BUILD=$(BUILD)/tsan NVCC= SANITIZE=thread CFLAGS="$(CFLAGS) -Wno-tsan" \
	    $(addprefix $(BUILD)/tsan/,bin/gpujobctl bin/gpujobd tests/gpujobd-test tests/worker \
	    tests/ring_test tests/library-ring)
	$(BUILD)/tsan/tests/ring_test
	GPUJOB_BUILD=$(BUILD)/tsan OMP_NUM_THREADS=1 \
	    TSAN_OPTIONS="halt_on_error=1 suppressions=$(abspath tests/service/tsan.supp)" \
	    $(PYTHON) -m pytest tests/service/test_chaos.py "tests/library/test_programs.py::test_program[ring]"
