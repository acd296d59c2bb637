# The model tests have a Python of their own, with PyTorch. MODEL_TESTS=tests/models/sweep.py tries
# every architecture that transformers has.

MODELS_PYTHON ?= .venv/models/bin/python3
MODEL_TESTS ?= -n 2 tests/models

.PHONY: test-models
test-models: all python
	GPUJOB_BUILD=$(abspath $(BUILD)) PYTHONPATH=$(abspath $(BUILD))/python TQDM_DISABLE=1 \
	    $(MODELS_PYTHON) -m pytest --backend $(BACKEND) $(MODEL_TESTS)
