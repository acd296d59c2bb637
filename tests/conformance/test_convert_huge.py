"""Convert and fill on all 2^32 values of f32, and on more than 2^32 elements."""

import gpujob
import numpy as np
import pytest
from conformance.array_oracle import exact_values
from support.memory import bits_of, from_bits
from support.oracle import FLOATS

pytestmark = pytest.mark.huge

F32_INFINITY = 0x7F800000
CHUNK = 1 << 28
PAST_32_BITS = 2**32 + 1001


def thresholds(target, direction):
    """The least f32 magnitude that rounds to each pattern, from 1 to one past the largest."""
    values = exact_values(from_bits(np.arange(FLOATS[target].largest + 1), target), target)
    above = np.append(values[1:], 2 * values[-1] - values[-2])
    mark = {"inward": above, "nearest": (values + above) / 2, "outward": values}[direction]
    goes_down = {"inward": 0, "nearest": np.arange(values.size) % 2 == 0, "outward": 1}[direction]
    with np.errstate(over="ignore"):
        return mark.astype(np.float32).view(np.int32) + np.int32(goes_down)


@pytest.mark.gpu
@pytest.mark.parametrize("round", ["nearest", "up"])
@pytest.mark.parametrize("target", [name for name, format in FLOATS.items() if format.width < 32])
def test_every_f32(client, target, round):
    torch = pytest.importorskip("torch")
    format = FLOATS[target]
    source = client.create_named("every-f32", CHUNK, "i32")
    output = client.create_named("every-result", CHUNK, f"i{format.width}")
    client.remove_named(source.name), client.remove_named(output.name)
    with source, output:
        inputs, results = torch.from_dlpack(source), torch.from_dlpack(output)
        for negative in (False, True):
            direction = round if round == "nearest" else "inward" if negative else "outward"
            steps = thresholds(target, direction)
            codes = np.minimum(np.arange(steps.size + 1), format.largest)
            codes |= negative * format.sign * (format.has_negative_zero | (codes != 0))
            table = torch.from_numpy(from_bits([*codes, format.nan], target).view(output.dtype))
            bounds = torch.from_numpy(np.append(steps, np.int32(F32_INFINITY + 1))).cuda()
            clamped = flushed = 0
            for first in range(0, 2**31, CHUNK):
                magnitudes = torch.arange(CHUNK, dtype=torch.int32, device="cuda") + first
                torch.add(magnitudes, -(2**31) * negative, out=inputs)
                torch.cuda.synchronize()
                future = client.submit.convert(
                    source.view("f32"), out=output.view(target), round=round, overflow="saturate"
                )
                future.result()
                expected = table.cuda()[torch.bucketize(magnitudes, bounds, right=True)]
                assert torch.equal(results, expected), f"from {first:#x}, {negative=}"
                clamped, flushed = (
                    clamped + future.tallies.clamped,
                    flushed + future.tallies.flushed,
                )
            assert (clamped, flushed) == (F32_INFINITY + 1 - steps[-1], steps[0] - 1)


def counts(client, array):
    """The least and greatest bit patterns of an array of bytes, and their sum."""
    return [int(client.reduce(array.view("u8"), op)) for op in ("min", "max", "sum")]


@pytest.mark.timeout(300)  # a minute under the sanitizers
def test_more_than_2_to_the_32_elements(client):
    with client.device_array(PAST_32_BITS + 2, "i8") as whole:
        array = whole[1:-1]
        client.fill(array, 3)
        assert counts(client, array) == [3, 3, 3 * PAST_32_BITS]
        client.fill(array, 5, stride=2**32 + 1)
        client.convert(array, out=array.view("e4m3fn"), overflow="saturate")
        three, five = bits_of(np.array([3, 5], gpujob.dtype("e4m3fn"))).tolist()
        assert counts(client, array) == [three, five, three * (PAST_32_BITS - 2) + 2 * five]
        assert array[2**32 : 2**32 + 3].read().tolist() == [three, five, three]
        assert whole[:1].read() == whole[-1:].read() == 0


@pytest.mark.gpu
def test_tallies_and_offenders_past_2_to_the_32(client):
    with (
        client.device_array(PAST_32_BITS, "f16") as source,
        client.device_array(PAST_32_BITS, "u8") as output,
    ):
        client.fill(source, 0.5)
        client.fill(source[2**32 + 7 :], -9, stride=500)
        future = client.submit.convert(source, out=output, overflow="saturate")
        future.result()
        assert (future.tallies.clamped, future.tallies.flushed) == (2, PAST_32_BITS - 2)
        found = client.submit.convert(source, out=output).exception().offenders
        assert (found.count, found.first_index, found.first_value) == (2, 2**32 + 7, -9)
