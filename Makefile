# make [all] | setup | demo | test | lint | bench | install | deb | clean
#
#   CUDA_ARCHS   GPU architectures to compile for; later ones run from the last one's PTX
#   NVCC         empty for the CPU backend alone
#   SANITIZE     for example address,undefined; give such a build its own BUILD folder
#   WERROR=1     warnings are errors

BUILD ?= build
NVCC ?= $(shell PATH="$$PATH:/usr/local/cuda/bin" command -v nvcc)
NVCC := $(NVCC)
CUDA_RELEASE := $(if $(NVCC),$(shell $(NVCC) --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p'))
WHY_NO_CUDA := No nvcc
ifneq ($(filter 7.% 8.% 9.% 10.% 11.%,$(CUDA_RELEASE)),)
WHY_NO_CUDA := $(NVCC) is CUDA $(CUDA_RELEASE), and the GPU needs 12.0 or later
override NVCC :=
endif
# Blackwell needs CUDA 12.8. Hopper is last, because its PTX suits every later GPU.
KNOWN_ARCHS := $(if $(NVCC),$(subst compute_,,$(shell $(NVCC) --list-gpu-arch)))
CUDA_ARCHS ?= 75 80 $(filter 100 120,$(KNOWN_ARCHS)) 90
CFLAGS ?= -O2 -g
PYTHON ?= $(firstword $(wildcard .venv/bin/python3) python3)

VERSION := $(shell sed -n 's/^.define GPUJOB_VERSION "\(.*\)"/\1/p' client/gpujob.h)
SONAME := libgpujob.so.0

.DEFAULT_GOAL := all
.PHONY: all setup demo clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

# Goals that follow `setup` go to a new make, which sees what it installed.
ifneq ($(filter setup,$(MAKECMDGOALS)),)
LATER_GOALS := $(filter-out setup,$(MAKECMDGOALS))
.PHONY: $(LATER_GOALS)
setup:
	tests/setup $(LATER_GOALS)
	$(if $(LATER_GOALS),$(MAKE) -j$$(nproc) $(LATER_GOALS))
$(LATER_GOALS): setup
	@:
else

MSGPACK := $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
libs = $(shell pkg-config --libs $(1))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))

# No contraction into fused multiply-adds: results must not depend on the processor.
PROJECT_CPPFLAGS := -I. -Iclient -D_GNU_SOURCE -DPROGRAM_VERSION='"$(VERSION)"' \
    $(if $(NVCC),-DGPUJOB_HAVE_CUDA) \
    $(shell pkg-config --cflags libzmq $(MSGPACK) libsystemd jansson zlib)
PROJECT_CFLAGS := -std=c11 -ffp-contract=off -fPIC -fno-semantic-interposition -pthread \
    -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
    $(if $(WERROR),-Werror) \
    $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
NVCC_FLAGS := -std=c++17 -O3 -I. -fmad=false -Xcompiler -fPIC,-Wall,-ffp-contract=off \
    $(if $(WERROR),-Werror all-warnings -Xcompiler -Werror) \
    $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    -gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))
CUDA_LIBS := $(if $(NVCC),$(addprefix -L$(dir $(realpath $(NVCC)))../,lib64 lib) \
    -lcudart_static -ldl -lrt -lstdc++)
LINK = @mkdir -p $(@D); echo "link  $@"; \
    $(CC) $(PROJECT_CFLAGS) -Wno-maybe-uninitialized $(CFLAGS) $(LDFLAGS) -o $@

PROTO_OBJECTS := $(call objects,$(wildcard proto/*.c))
KERNEL_OBJECTS := $(call objects,$(wildcard kernels/*.c kernels/cpu/*.c kernels/cpu/*/*.c) \
    $(if $(NVCC),$(wildcard kernels/cuda/*.cu kernels/cuda/*/*.cu)))
DAEMON_SOURCES := $(wildcard daemon/*.c daemon/*/*.c)
DAEMON_OBJECTS := $(call objects,$(DAEMON_SOURCES)) $(KERNEL_OBJECTS) $(PROTO_OBJECTS)
DAEMON_LIBS = $(call libs,libzmq libsystemd jansson zlib) $(CUDA_LIBS) -fopenmp -lm
LIBRARY_OBJECTS := $(call objects,$(wildcard client/lib/*/*.c)) $(PROTO_OBJECTS)
CTL_OBJECTS := $(call objects,$(wildcard client/ctl/*.c client/ctl/*/*.c))
CTL_LIBS = $(call libs,jansson) -lcsv -lm
CLIENT_LIBS := -L$(BUILD)/lib -lgpujob -Wl,-rpath,'$$ORIGIN/../lib'

DAEMON := $(BUILD)/bin/gpujobd
CTL := $(BUILD)/bin/gpujobctl
LIBRARY := $(BUILD)/lib/libgpujob.so
EXAMPLES := $(patsubst client/%.c,$(BUILD)/%,$(wildcard client/examples/*.c))

all: $(DAEMON) $(CTL) $(LIBRARY) $(EXAMPLES)
	@$(if $(NVCC),:,echo "$(WHY_NO_CUDA): built the CPU backend only.")

$(DAEMON): $(DAEMON_OBJECTS)
	$(LINK) $^ $(DAEMON_LIBS)

$(LIBRARY).$(VERSION): $(LIBRARY_OBJECTS) client/lib/exports.map
	$(LINK) -shared $(LIBRARY_OBJECTS) $(call libs,libzmq) -lm \
	    -Wl,-soname,$(SONAME),--version-script,client/lib/exports.map

$(LIBRARY): $(LIBRARY).$(VERSION)
	@ln -sf $(<F) $(@D)/$(SONAME) && ln -sf $(<F) $@

$(CTL): $(CTL_OBJECTS) $(LIBRARY)
	$(LINK) $(CTL_OBJECTS) $(CLIENT_LIBS) $(CTL_LIBS)

$(BUILD)/examples/%: $(BUILD)/obj/client/examples/%.o $(LIBRARY)
	$(LINK) $< $(CLIENT_LIBS)

$(BUILD)/obj/kernels/cpu/%.o: PART_CFLAGS := -O3 -fopenmp -fno-math-errno -fno-trapping-math
$(BUILD)/obj/kernels/merged_add.o: PART_CFLAGS := -O3

# A small job passes through a dozen files, and the calls between them would be most of its cost.
$(foreach part,proto daemon client/lib,$(BUILD)/obj/$(part)/%.o): \
    PART_CFLAGS := $(if $(SANITIZE),,-O3 -flto=auto)

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D); echo "cc    $<"
	@$(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) $(PART_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.o: %.cu $(BUILD)/flags
	@mkdir -p $(@D); echo "nvcc  $<"
	@$(NVCC_LAUNCHER) $(NVCC) $(NVCC_FLAGS) -MMD -MP -MF $(@:.o=.d) -c -o $@ $<

# Rebuilds everything when a setting changes.
SETTINGS := $(NVCC) $(CUDA_ARCHS) $(SANITIZE) $(WERROR) $(CFLAGS)
$(BUILD)/flags: FORCE
	@mkdir -p $(@D); echo '$(SETTINGS)' | cmp -s - $@ || echo '$(SETTINGS)' >$@

demo: all
	PATH="$(abspath $(BUILD))/bin:$$PATH" gpujobd -- client/examples/demo

clean:
	rm -rf $(BUILD)

include client/python/python.mk tests/tests.mk tests/lint.mk tests/bench/bench.mk systemd/install.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

endif
