# The tests. BACKEND names the one that the conformance suite checks; PYTEST_ARGS selects tests.

BACKEND ?= auto
PYTEST_ARGS ?= tests

.PHONY: test test-programs unit-tests

# tests/unit/NAME_test.c is a cmocka program, linked with all of the daemon but its main.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*_test.c))
$(BUILD)/tests/%_test: $(BUILD)/obj/tests/unit/%_test.o $(filter-out %/main.o,$(DAEMON_OBJECTS))
	$(LINK) $^ $(DAEMON_LIBS) $(call libs,cmocka)

$(BUILD)/obj/tests/unit/float_modes_test.o: PART_CFLAGS := -fopenmp

# A folder of tests adds the programs that it needs to TEST_PROGRAMS.
TEST_PROGRAMS := $(UNIT_TESTS)
include $(wildcard tests/*/programs.mk)

test-programs: all python $(TEST_PROGRAMS)

test: test-programs
	@for program in $(UNIT_TESTS); do $$program || exit; done
	GPUJOB_BUILD=$(abspath $(BUILD)) $(PYTHON_ENVIRONMENT) $(PYTHON) -m pytest --backend $(BACKEND) $(PYTEST_ARGS)
