"""f32 to f16, which a CPU does by an instruction for as long as every value fits."""

import numpy as np
import pytest
from conformance.array_oracle import awkward
from conformance.converting import check_convert


@pytest.mark.parametrize("overflow", ["error", "saturate", "ieee"])
@pytest.mark.parametrize("fitting", [255, 256, 1_000, 15_000])
def test_values_that_fit_and_then_any(client, fitting, overflow):
    values = awkward(np.random.default_rng(fitting), "f32", "f16", 40_000)
    first = values[np.abs(values) < 65520][:fitting]
    assert first.size == fitting
    for array in first, np.concatenate([first, values[:600]]):
        check_convert(client, array, "f32", "f16", overflow=overflow, base=7)
