# The model tests have a Python of their own, with PyTorch, so the tests of tensors run there too.
# MODEL_TESTS=tests/models/sweep.py tries every architecture that transformers has.

MODELS_PYTHON ?= .venv/models/bin/python3
MODEL_TESTS ?= -n 2 tests/models tests/python/test_tensors.py tests/python/test_dlpack.py

.PHONY: test-models
test-models: all python
	GPUJOB_BUILD=$(abspath $(BUILD)) PYTHONPATH=$(abspath $(BUILD))/python TQDM_DISABLE=1 \
	    $(MODELS_PYTHON) -m pytest --backend $(BACKEND) $(MODEL_TESTS)
