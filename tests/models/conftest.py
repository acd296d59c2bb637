"""Converted models in transformers. `make setup test-models` installs what these tests need."""

import pytest
from cli.conftest import refusal, run  # noqa: F401


@pytest.fixture(autouse=True)
def _on_one_core(monkeypatch):
    """On a GPU transformers would download its FP8 kernels."""
    import torch
    import transformers

    torch.set_num_threads(1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    transformers.logging.disable_progress_bar()
