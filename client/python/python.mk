# The Python package, importable from $(BUILD)/python. Wheels are built by setup.py instead.

PYTHON_PACKAGE := $(BUILD)/python/gpujob
PYTHON_FILES := $(patsubst client/python/gpujob/%,$(PYTHON_PACKAGE)/%, \
    $(wildcard $(addprefix client/python/gpujob/,*.py *.pyi *.ptx py.typed)))
EXTENSION_OBJECTS := $(call objects,$(wildcard client/python/extension/*.c))
# For the jobs that run in Python's own process.
IN_PROCESS_OBJECTS := $(PROTO_OBJECTS) \
    $(call objects,kernels/conversion.c kernels/outcome.c $(wildcard kernels/cpu/*.c kernels/cpu/*/*.c))
FIND_PYTHON_HEADERS = $(shell $(PYTHON) -c 'import numpy, sysconfig; \
    print("-isystem", sysconfig.get_path("include"), "-isystem", numpy.get_include())')
PYTHON_CPPFLAGS = $(eval PYTHON_CPPFLAGS := $$(FIND_PYTHON_HEADERS))$(PYTHON_CPPFLAGS)

# A sanitized extension needs its runtime loaded before Python starts, and Python itself leaks.
SANITIZER_RUNTIME := $(if $(findstring address,$(SANITIZE)),libasan.so,$(if $(findstring thread,$(SANITIZE)),libtsan.so))
PYTHON_ENVIRONMENT = $(if $(SANITIZER_RUNTIME),ASAN_OPTIONS=detect_leaks=0 \
    LD_PRELOAD="$(shell $(CC) -print-file-name=$(SANITIZER_RUNTIME)) libstdc++.so.6")

.PHONY: python
python: $(PYTHON_FILES) $(PYTHON_PACKAGE)/_core.abi3.so

$(EXTENSION_OBJECTS): PROJECT_CPPFLAGS += $(PYTHON_CPPFLAGS)
$(EXTENSION_OBJECTS): PART_CFLAGS := -fvisibility=hidden -fopenmp $(if $(SANITIZE),,-O3 -flto=auto)

$(PYTHON_PACKAGE)/_core.abi3.so: $(EXTENSION_OBJECTS) $(IN_PROCESS_OBJECTS) $(LIBRARY)
	$(LINK) -shared $(filter %.o,$^) -L$(BUILD)/lib -lgpujob -fopenmp -lm \
	    -Wl,-rpath,'$$ORIGIN/../../lib',--version-script,client/python/extension/exports.map

$(PYTHON_FILES): $(PYTHON_PACKAGE)/%: client/python/gpujob/%
	@install -D -m 644 $< $@
