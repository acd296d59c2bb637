# tests/fuzz/NAME_fuzzer.c is a libFuzzer target. Its other sources are NAME_SOURCES, which are
# instrumented too, and it is linked with NAME_OBJECTS and NAME_LIBS.
# Without clang their tests are skipped.

FUZZ_CC ?= clang
FUZZ_FLAGS := -std=c11 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/tests/%,$(wildcard tests/fuzz/*_fuzzer.c))
fuzz_objects = $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(1))

message_SOURCES := $(wildcard proto/*.c)
message_LIBS = -lm
ring_SOURCES := proto/ring.c
control_SOURCES := $(filter-out %/main.c,$(DAEMON_SOURCES)) $(wildcard proto/*.c)
control_OBJECTS := $(call objects,$(filter-out %/backend.c,$(wildcard kernels/*.c)) \
    $(wildcard kernels/cpu/*.c kernels/cpu/*/*.c))
control_LIBS = $(call libs,libzmq libsystemd jansson zlib) -lgomp -lm

READER_SOURCES := tests/fuzz/reader.c $(wildcard client/ctl/base/*.c client/ctl/format/*.c)
$(foreach name,npy safetensors text,$(eval $(name)_SOURCES := $(READER_SOURCES)) \
    $(eval $(name)_OBJECTS := $(LIBRARY)) $(eval $(name)_LIBS = $$(CLIENT_LIBS) $$(CTL_LIBS)))

.PHONY: fuzzers
fuzzers: $(FUZZERS)

# They bring their own sanitizers, so a sanitized build has nothing to add.
TEST_PROGRAMS += $(if $(SANITIZE),,$(if $(shell command -v $(FUZZ_CC)),$(FUZZERS)))

.SECONDEXPANSION:
$(FUZZERS): $(BUILD)/tests/%_fuzzer: \
    $$(call fuzz_objects,tests/fuzz/$$*_fuzzer.c $$($$*_SOURCES)) $$($$*_OBJECTS)
	@mkdir -p $(@D); echo "link  $@"; $(FUZZ_CC) $(FUZZ_FLAGS) -o $@ $^ $($*_LIBS)

$(BUILD)/obj/fuzz/%.o: %.c
	@mkdir -p $(@D); echo "fuzz  $<"
	@$(FUZZ_CC) $(PROJECT_CPPFLAGS) $(FUZZ_FLAGS) -MMD -MP -c -o $@ $<
