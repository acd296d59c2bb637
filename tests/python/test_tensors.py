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


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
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


def test_a_tensor_of_no_dimensions_is_a_fill_value(device):
    for value in (torch.tensor(2**53 + 1), torch.tensor(0.1).bfloat16().requires_grad_()):
        target = torch.zeros(2, dtype=value.dtype, device=device)
        assert gpujob.fill(target, value.to(device)).tolist() == [value.item()] * 2


def test_parameters_are_read_but_not_written(device):
    layer = torch.nn.Linear(3, 3, device=device, dtype=torch.bfloat16)
    for parameter, value in zip(layer.parameters(), (2, 0), strict=True):
        gpujob.fill(parameter.detach(), value)
    assert gpujob.reduce(list(layer.parameters()), "norm") == 6
    assert gpujob.reduce_each(layer.parameters(), "sum").tolist() == [18, 0]
    with pytest.raises(gpujob.InvalidError, match="detach"):
        gpujob.fill(layer.weight, 0)


def test_lists_of_tensors(client, device):
    sizes = [
        3,
        0,
        1000,
        40 << 20 if device == "cuda" else 5,
        30 << 20 if device == "cuda" else 6,
        7,
    ]
    tensors = [torch.full((size,), float(n), device=device) for n, size in enumerate(sizes)]
    narrow = [torch.zeros(size, 2, dtype=torch.int8, device=device)[:, 1] for size in sizes]
    client.convert_each(tensors, out=narrow)
    assert all(torch.equal(a.float(), b) for a, b in zip(narrow, tensors, strict=True))
    sums = client.reduce_each(narrow, "sum", out=torch.zeros(6, dtype=torch.int64, device=device))
    assert sums.tolist() == [n * size for n, size in enumerate(sizes)]
    assert client.reduce(client.fill_each(tensors, 1), "sum") == sum(sizes)


def test_a_lists_jobs_keep_their_order_and_fail_alone(client, device):
    chain = [torch.full((2,), n, device=device) for n in (300, 2, 3)]
    narrow = [torch.zeros(2, dtype=torch.int8, device=device) for _ in chain]
    assert client.submit.convert_each(chain, out=narrow).exception().status == "does_not_fit"
    assert [each.tolist() for each in narrow[1:]] == [[2, 2], [3, 3]]
    client.convert_each(chain[:-1], out=chain[1:])
    assert chain[-1].tolist() == [300, 300]


def test_tensors_that_cannot_be_taken():
    values = torch.tensor([1j])
    with pytest.raises(gpujob.InvalidError, match="expanded"):
        gpujob.atomic(torch.zeros(1).expand(2), "add", [0], 1)
    with pytest.raises(gpujob.InvalidError, match="no type"):
        gpujob.reduce(values, "sum")
    with pytest.raises(gpujob.InvalidError, match="resolve_neg"):
        gpujob.reduce(values.conj().imag, "sum")


@pytest.mark.parametrize("start", [0, 2])
def test_a_tensor_with_no_memory_is_refused(start):
    whole = torch.ones(8)
    tensor = whole[start:]
    whole.untyped_storage().resize_(0)  # as sharding does between a parameter's uses
    with pytest.raises(gpujob.InvalidError, match="no memory of its own"):
        gpujob.reduce(tensor, "sum")
    with pytest.raises(gpujob.InvalidError, match="no memory of its own"):
        gpujob.fill(tensor, 2)
    assert gpujob.reduce(torch.ones(0, 3), "sum") == 0


def test_a_tensor_on_a_named_buffer_is_used_in_place(client, named):
    """A copy would be written back over what another job did meanwhile."""
    array = named((2, 4), "i32")
    tensor = torch.from_dlpack(array)
    tensor += 1
    with client.batch() as batch:
        for _ in range(50):
            batch.atomic(array, "add", [4], 1)
            gpujob.atomic(tensor[1], "add", [0], 10)
    assert (array.read()[1, 0], gpujob.reduce(tensor[:, 0], "sum")) == (551, 552)
    with pytest.raises(gpujob.InvalidError, match="strided"):
        gpujob.atomic(tensor[:, 0], "add", [0], 1)


@pytest.mark.gpu
def test_a_job_waits_for_the_tensors_stream(client, named):
    for tensor in (torch.zeros(1 << 20, device="cuda"), torch.from_dlpack(named(1 << 20, "f32"))):
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            tensor += 1
            assert client.reduce(tensor, "sum") == 1 << 20


@pytest.mark.gpu
def test_cupy_with_negative_strides(client):
    array = pytest.importorskip("cupy").asarray(CUBE)
    assert_same_bits(client.convert(array[::-1, :, ::-2], "i64"), CUBE[::-1, :, ::-2])
    client.convert(CUBE, out=array[::-1])
    assert_same_bits(array.get(), CUBE[::-1])


@pytest.mark.gpu
def test_a_cuda_tensor_needs_the_daemon_of_its_gpu(cpu_client):
    with pytest.raises(gpujob.InvalidError, match="CUDA device 0"):
        cpu_client.reduce(torch.ones(1, device="cuda"), "sum")
