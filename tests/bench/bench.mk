# The benchmarks. They need a GPU and PyTorch; ROWS names some of the files tests/bench/rows_*.py.

.PHONY: bench bench-programs

BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,small_jobs crowded_jobs single_jobs bare_zeromq \
    $(if $(NVCC),own_context peers.so))
BENCH_WORKERS := $(BUILD)/obj/tests/bench/workers.o

$(BUILD)/bench/%_jobs: $(BUILD)/obj/tests/bench/%_jobs.o $(BENCH_WORKERS) $(LIBRARY)
	$(LINK) $(filter %.o,$^) $(CLIENT_LIBS) -lm

$(BUILD)/bench/bare_zeromq: $(BUILD)/obj/tests/bench/bare_zeromq.o $(BENCH_WORKERS)
	$(LINK) $^ $(call libs,libzmq)

$(BUILD)/bench/own_context: $(BUILD)/obj/tests/bench/own_context.o $(BENCH_WORKERS)
	$(LINK) $^ $(CUDA_LIBS)

$(BUILD)/bench/peers.so: $(BUILD)/obj/tests/bench/peers.o
	$(LINK) -shared $^ $(CUDA_LIBS)

bench-programs: all python $(BENCH_PROGRAMS)

bench: bench-programs
	GPUJOB_BUILD=$(abspath $(BUILD)) $(PYTHON) -m tests.bench $(ROWS)
