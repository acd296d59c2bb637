"""PyTorch's and CuPy's tensors as operands, on the host and on the GPU."""

import gpujob
import numpy as np
import pytest
from support import oracle
from support.memory import assert_same_bits

torch = pytest.importorskip("torch")

CUBE = np.arange(120).reshape(4, 5, 6)
VIEWS = {
    "whole": lambda cube: cube,
    "permuted": lambda cube: cube.swapaxes(0, 2),
    "stepped": lambda cube: cube[1:, ::2, 1::3],
    "empty": lambda cube: cube[:, :0],
    "no dimensions": lambda cube: cube[1, 2, 3, ...],
}


@pytest.fixture(params=["cpu"])
def device(request, default_daemon):
    return request.param


@pytest.mark.parametrize("type", oracle.TYPES)
def test_every_type_is_read_and_written(device, type):
    bits = gpujob.convert([[1, 0, 1], [1, 1, 1]], type).view("u1")
    tensor = torch.from_numpy(bits.copy()).to(device).view(getattr(torch, gpujob.dtype(type).name))
    assert gpujob.reduce(tensor.T, "sum", axis=1).tolist() == [2, 1, 2]
    out = tensor[:, ::2]
    assert gpujob.convert([[0, 1], [1, 0]], out=out) is out
    assert gpujob.convert(tensor, "i8").tolist() == [[0, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_layout(client, device, view):
    whole, expected = torch.tensor(CUBE, dtype=torch.bfloat16, device=device), CUBE.copy()
    tensor = view(whole)
    assert_same_bits(client.convert(tensor, "i64"), view(CUBE))
    assert client.submit.convert(-view(CUBE), out=tensor).result() is tensor
    view(expected)[...] *= -1
    assert whole.tolist() == expected.tolist()


def test_atomic_operands(device):
    target = torch.zeros(3, 2, dtype=torch.float16, device=device).T
    index = torch.ones(3000, dtype=torch.int64, device=device)
    value = torch.ones((), device=device)
    assert gpujob.atomic(target, "add", index, value) is target
    with pytest.raises(gpujob.BadIndexError):
        gpujob.atomic(target, "add", index * 6, value.expand(3000))
    assert target.tolist() == [[0, 3000, 0], [0, 0, 0]]


def test_parameters_are_read_but_not_written(device):
    layer = torch.nn.Linear(3, 3, device=device, dtype=torch.bfloat16)
    for parameter, value in zip(layer.parameters(), (2, 0), strict=True):
        gpujob.fill(parameter.detach(), value)
    assert gpujob.reduce(list(layer.parameters()), "norm") == 6
    assert gpujob.reduce_each(layer.parameters(), "sum").tolist() == [18, 0]
    with pytest.raises(gpujob.InvalidError, match="detach"):
        gpujob.fill(layer.weight, 0)


def test_tensors_that_cannot_be_taken():
    values = torch.tensor([1j])
    with pytest.raises(gpujob.InvalidError, match="no type"):
        gpujob.reduce(values, "sum")
    with pytest.raises(gpujob.InvalidError, match="resolve_neg"):
        gpujob.reduce(values.conj().imag, "sum")
