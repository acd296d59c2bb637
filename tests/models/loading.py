"""Converts a model, loads it in each way that transformers can, and compares its outputs."""

import contextlib
import json
import re
import shutil
from unittest import mock

from models import tiny
from models.tiny import torch, transformers
from support.build import ROOT

TABLE = (ROOT / "client/ctl/checkpoint/architecture.c").read_text()
ROWS = TABLE[TABLE.index("ARCHITECTURES[] = {") : TABLE.index("/* clang-format on */")]
MODEL_TYPES = sorted("".join(re.findall(r'"([^"]*)"', ROWS.replace('",', ' ",'))).split())

SCHEMES = {kind: f"--to e4m3fn --scale {kind}" for kind in ("tensor", "row", "block")}
SCHEMES |= {name: f"--to {name}" for name in ("nvfp4", "mxfp4", "mxfp8", "w4a16", "w8a8")}

# The relative error of the outputs. A model that loads wrongly is off by about their own size.
# Block FP8 holds the tests' weights exactly, and its activations stay wide here.
TOLERANCES = dict.fromkeys(SCHEMES, 0.25) | {"block": 0.01, "w4a16": 0.5}
REFUSED = {("falcon", "block"), ("granitemoehybrid", "block")}
REFUSED |= {
    (model_type, scheme)
    for model_type in [
        "falcon",
        "gpt_bigcode",
        "modernbert",
        "modernbert-decoder",
        "mt5",
        "nanochat",
        "t5",
        "umt5",
    ]
    for scheme in ("nvfp4", "mxfp4", "w4a16")
}


def multiply_by_blocks(input, weight, scales, block, bias=None, *_):
    assert scales.shape == (-(-weight.shape[0] // block[0]), -(-weight.shape[1] // block[1]))
    each = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
    wide = weight.float() * each[: weight.shape[0], : weight.shape[1]]
    return torch.nn.functional.linear(input, wide.to(input.dtype), bias)


@contextlib.contextmanager
def as_on_a_gpu():
    """On a CPU transformers widens block FP8 as it loads, which hides a config that is wrong. This
    keeps its FP8 modules, with PyTorch in place of their kernel."""
    quantizer = "transformers.quantizers.quantizer_finegrained_fp8.FineGrainedFP8HfQuantizer"
    with (
        mock.patch(f"{quantizer}.validate_environment"),
        mock.patch("transformers.integrations.finegrained_fp8.fp8_linear", multiply_by_blocks),
    ):
        yield {"experts_implementation": "eager"}


def error_of(actual, expected):
    return ((actual.float() - expected).norm() / expected.norm().clamp(min=1e-30)).item()


class Original:
    """A tiny model, saved in the folder `in`. `stacked` keeps its experts in three dimensions."""

    def __init__(self, run, model_type, architecture=None, stacked=False, **changes):
        self.run, self.architecture = run, architecture or tiny.architectures(model_type)[0]
        self.model = tiny.build(self.architecture, tiny.make_config(model_type, **changes))
        self.outputs = tiny.outputs(self.model)
        assert self.outputs.isfinite().all()
        shutil.rmtree("in", ignore_errors=True)
        # transformers saves Kimi under other names than it was released with.
        self.model.save_pretrained(
            "in", save_original_format=not stacked and model_type != "kimi_k25"
        )

    def convert(self, scheme, options="", status=0):
        shutil.rmtree("out", ignore_errors=True)
        return self.run(
            f"submit convert {SCHEMES[scheme]} {options} --json in -o out", status=status
        )

    def check_load(self, scheme, **options):
        model, report = getattr(transformers, self.architecture).from_pretrained(
            "out", output_loading_info=True, **options
        )
        assert not any(report.values()), (scheme, report)
        error = error_of(tiny.outputs(model), self.outputs)
        assert error < TOLERANCES[scheme], (scheme, error)
        # The outputs do not depend on every weight, such as a vision tower's.
        loaded, limit = model.state_dict(), 0.1 if scheme == "w4a16" else 0.05
        for name, weight in self.model.named_parameters():
            if name in loaded and loaded[name].element_size() > 1:
                assert error_of(loaded[name], weight.detach()) < limit, (scheme, name)

    def check_loads(self, scheme):
        self.check_load(scheme)
        if scheme == "block":
            with as_on_a_gpu() as options:
                self.check_load(scheme, **options)

    def check(self, scheme, options=""):
        """Converts and loads. Returns the conversion's report."""
        report = json.loads(self.convert(scheme, options).stdout)
        self.check_loads(scheme)
        return report
