"""Safetensors files and model folders for tests, in every type."""

import json
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors

BF16, FP8 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
DTYPES = {
    "BOOL": np.dtype(bool),
    "BF16": np.dtype(BF16),
    "F8_E4M3": np.dtype(FP8),
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
    "C64": np.dtype(np.complex64),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    **{f"F{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"{kind.upper()}{8 * n}": np.dtype(f"{kind}{n}") for kind in "iu" for n in (1, 2, 4, 8)},
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32).astype(dtype)


def pack(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def save(path, tensors, metadata=None):
    header, position = {"__metadata__": metadata} if metadata else {}, 0
    for name, array in tensors.items():
        offsets = [position, position := position + array.nbytes]
        header[name] = {"dtype": NAMES[array.dtype], "shape": array.shape, "data_offsets": offsets}
    Path(path).write_bytes(pack(header, b"".join(array.tobytes() for array in tensors.values())))


def load(path):
    """A file's or a folder's tensors, as the safetensors package reads them."""
    path = Path(path)
    return {
        name: np.frombuffer(tensor["data"], DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
        for file in (sorted(path.glob("*.safetensors")) if path.is_dir() else [path])
        for name, tensor in safetensors.deserialize(file.read_bytes())
    }


def save_model(folder, tensors, config=None, shards=2):
    """Deals the tensors out to the shards in turn, so that neighbours are in different ones."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    weight_map = {}
    for shard in range(shards):
        file = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        part = dict(list(tensors.items())[shard::shards])
        save(folder / file, part, {"format": "pt"})
        weight_map |= dict.fromkeys(part, file)
    index = {"metadata": {"total_size": 1}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps(config or {"model_type": "llama"}))


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_same(actual, expected):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def assert_same_tensors(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_same(actual[name], expected[name])


def listing(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())
