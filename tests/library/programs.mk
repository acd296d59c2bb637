# tests/library/NAME_test.c is a cmocka program on libgpujob, which test_programs.py runs.

LIBRARY_TESTS := $(patsubst tests/library/%_test.c,$(BUILD)/tests/library-%,\
    $(wildcard tests/library/*_test.c))
LIBRARY_TEST_OBJECTS := $(call objects,tests/library/harness.c tests/library/stand_in.c \
    client/lib/job/pending_writes.c) $(PROTO_OBJECTS)

$(LIBRARY_TESTS): $(BUILD)/tests/library-%: $(BUILD)/obj/tests/library/%_test.o \
    $(LIBRARY_TEST_OBJECTS) $(LIBRARY)
	$(LINK) $(filter %.o,$^) $(CLIENT_LIBS) $(call libs,cmocka libzmq) -lm

$(BUILD)/tests/parse-numbers: $(BUILD)/obj/tests/library/parse_numbers.o $(LIBRARY)
	$(LINK) $< $(CLIENT_LIBS)

.PHONY: library-tests
library-tests: $(LIBRARY_TESTS) $(BUILD)/tests/parse-numbers

TEST_PROGRAMS += library-tests
