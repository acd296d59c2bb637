# Formatters, linters, mypy and the layers. The compiler's part is WERROR=1.

SOURCE_FOLDERS := proto kernels daemon client tests
sources = $(shell find $(SOURCE_FOLDERS) -name build -prune -o -name '*.$(1)' -print)
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%.ok,$(call sources,c))

.PHONY: lint lint-layers
lint: lint-layers $(TIDY_STAMPS)
	@clang-format --dry-run --Werror $(foreach suffix,c h cu cuh,$(call sources,$(suffix)))
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m ruff check .
	$(PYTHON) -m mypy --config-file client/python/pyproject.toml \
	    client/python/gpujob client/python/examples

lint-layers: $(DAEMON_OBJECTS) $(LIBRARY_OBJECTS) $(CTL_OBJECTS) $(EXTENSION_OBJECTS)
	@$(PYTHON) tests/layers.py $(BUILD)/obj $^

# One file a run: clang-tidy 14 carries a false va_list state from one file into the next.
$(BUILD)/tidy/%.ok: % .clang-tidy $(call sources,h)
	@mkdir -p $(@D); echo "tidy  $<"
	@clang-tidy --quiet $< -- $(PROJECT_CPPFLAGS) $(PYTHON_CPPFLAGS) -std=c11 -fopenmp >$@.log 2>&1 \
	    || { cat $@.log; exit 1; }
	@touch $@
