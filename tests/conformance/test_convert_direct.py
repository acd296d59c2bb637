"""The conversions that a CPU does in one loop, 2,048 values at a time, for as long as all fit."""

import numpy as np
import pytest
from conformance import array_oracle
from conformance.converting import check_convert

FP8 = "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"
PAIRS = [
    *(pair for type in ("f64", "f16", "bf16", *FP8) for pair in (("f32", type), (type, "f32"))),
    *(("bf16", type) for type in FP8),
    ("i8", "bf16"),
    ("u8", "bf16"),
]


@pytest.mark.parametrize("overflow", ["error", "saturate", "ieee"])
@pytest.mark.parametrize("source, target", PAIRS)
def test_values_that_fit_and_then_any(client, source, target, overflow):
    values = array_oracle.awkward(np.random.default_rng(1), source, target, 40_000)
    with np.errstate(invalid="ignore"):
        finite = np.isfinite(values.astype(float))
    usual = finite & ~array_oracle.convert(values, source, target, overflow="saturate").out_of_range
    for fitting in (255, 256, 1_000, 2_047, 2_048, 15_000):
        first = np.resize(values[usual], fitting)
        for rest in values[:0], values[:600], np.concatenate([values[~usual][:1], first]):
            array = np.concatenate([first, rest])
            check_convert(client, array, source, target, overflow=overflow, base=7)
