"""Bad input is refused by name, and an exception carries all that is known."""

import pickle

import gpujob
import numpy as np
import pytest

ONES = np.ones((2, 3), "f4")
ONES.flags.writeable = False
MASKED = np.ma.masked_equal([1, 2], 2)

REFUSED = {
    "f17": lambda client: client.convert(ONES, "f17"),
    "complex": lambda client: client.convert(np.ones(2, complex), "f32"),
    "object": lambda client: client.reduce([2**70, None], "sum"),
    "datetime": lambda client: client.reduce(np.zeros(2, "M8[s]"), "max"),
    "product": lambda client: client.reduce(ONES, "product"),
    "sideways": lambda client: client.convert(ONES, "f16", round="sideways"),
    "seed": lambda client: client.convert(ONES, "f16", seed=-1),
    "timeout": lambda client: client.convert(ONES, "f16", timeout=0),
    "read-only": lambda client: client.fill(ONES, 2),
    "is read-only": lambda client: client.fill(ONES.T, 2),
    "out has shape": lambda client: client.convert(ONES, out=np.empty((3, 2))),
    "out holds": lambda client: client.convert(ONES, "f16", out=np.empty((2, 3))),
    "axis 2": lambda client: client.reduce(ONES, "sum", axis=2),
    "axis .0, -2": lambda client: client.reduce(ONES, "sum", axis=(0, -2)),
    "bit pattern": lambda client: client.fill(np.empty(1, "f2"), 0x10000, bits=True),
    "twelve": lambda client: client.fill(np.empty(1), "twelve"),
    "values have shape": lambda client: client.atomic(np.zeros(3), "add", [0, 1], [1, 2, 3]),
    "index tuple": lambda client: client.atomic(np.zeros((2, 2)), "add", ([0],), 1),
    "needs integers": lambda client: client.atomic(np.zeros(2), "add", ([True, True],), 1),
    "differ in shape": lambda client: client.atomic(np.eye(3), "add", ([0, 1], [0, 1, 2]), 1),
    "no group": lambda client: client.create_named("shared", 1, "u8", group="no such group"),
    "low, high": lambda client: client.bin(np.zeros((2, 2)), ONES[:, :2], (0, 1)),
    "points need": lambda client: client.bin(np.zeros((2, 2)), ONES, [(0, 1), (0, 1)]),
    "stack of sum states": lambda client: client.merge(ONES, "sum"),
    "matrix": lambda client: client.quantize(ONES[0]),
    "column": lambda client: client.quantize(ONES, "column"),
    "scales have shape": lambda client: client.quantize(ONES, "row", scales=ONES[:1, :2]),
    "pass global_scale=": lambda client: client.quantize_blocks(np.ones((2, 16), "f4"), "nvfp4"),
    "concatenate them": lambda client: client.reduce([ONES, np.ones(3, "i4")], "max"),
    "use reduce_each": lambda client: client.reduce([ONES, ONES[0]], "argmax"),
    "no array can": lambda client: client.device_array((2**40, 2**40), "u8"),
    "255 bytes": lambda client: client.create_named("n" * 256, 1, "u8"),
    "32 axes": lambda client: client.create_named("deep", (1,) * 33, "u8"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_arguments(client, cause):
    with pytest.raises(gpujob.InvalidError, match=cause) as caught:
        REFUSED[cause](client)
    assert (caught.value.status, caught.value.effect) == ("invalid", "did not run")
    assert client.reduce(ONES, "sum") == 6


@pytest.mark.parametrize(
    ("cause", "call"),
    [
        ("rounding", lambda client: client.convert(ONES, "f16", rounding="up")),
        ("name the type", lambda client: client.convert(ONES)),
        ("mask", lambda client: client.reduce(MASKED, "sum")),
        ("mask", lambda client: client.reduce([MASKED, MASKED], "sum")),
        ("mask", lambda client: client.device_array(2, "i64").write(MASKED)),
        ("mask", lambda client: client.device_array(2, "i64").read(MASKED)),
        ("mask", lambda client: client.atomic(np.zeros(3), "add", (MASKED,), 1)),
        ("then a name", lambda client: client.reduce("sum", ONES)),
        ("not a list", lambda client: client.fill([0, 0], 1)),
        ("not a NoneType", lambda client: client.fill(np.zeros(1), None)),
    ],
)
def test_arguments_of_the_wrong_kind(client, cause, call):
    with pytest.raises(TypeError, match=cause):
        call(client)


def test_python_integers_are_never_rounded_on_the_way(client):
    with pytest.raises(gpujob.DoesNotFitError, match="9007199254740993"):
        client.reduce([2**53 + 1, 0.5], "sum")
    with pytest.raises(gpujob.DoesNotFitError, match="9007199254740993"):
        client.device_array(2, "f64").write([2**53 + 1, 0.5])
    with pytest.raises(gpujob.DoesNotFitError):
        client.atomic(np.zeros(1), "add", [0], 2**64 + 1)
    assert client.atomic(np.zeros(1), "add", [0], 2**64)[0] == 2**64


@pytest.mark.parametrize("index", [[4], ([0], [2]), ([-1], [0])])
def test_an_index_outside_the_target(client, index):
    with pytest.raises(gpujob.BadIndexError):
        client.atomic(np.zeros((2, 2)), "add", index, 1)


def test_an_error_keeps_its_details_through_pickling(client):
    with pytest.raises(OverflowError, match="70000") as caught:
        client.convert(np.array([1, 70000, 1e9], "f4"), "f16")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (type(error), str(error)) == (gpujob.DoesNotFitError, str(caught.value))
        assert (error.status, error.stage, error.cuda) == ("does_not_fit", "execute", None)
        assert error.offenders == gpujob.Offenders(2, 1, 0x4788B800, "f32", 70000)


def test_no_daemon(tmp_path):
    with pytest.raises(ConnectionError, match="gpujobd") as caught:
        gpujob.Client("/nonexistent/gpujob")
    assert pickle.loads(pickle.dumps(caught.value)).status == "no_daemon"


def test_a_closed_client(daemon):
    with daemon.connect() as client:
        host = client.fill(client.host_array(3, "i32"), 5)
    client.close()
    assert host.tolist() == [5, 5, 5]
    for call in (client.reduce, client.submit.reduce, client.batch().reduce):
        with pytest.raises(gpujob.InvalidError, match="closed"):
            call(host, "sum")


@pytest.mark.gpu
def test_an_error_carries_cudas_own(client):
    with pytest.raises(gpujob.DeviceError) as caught:
        client.device_array(2**42, "u8")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.stage, error.cuda.code) == ("allocate", 2)
    assert "memory" in error.cuda.name.lower() and "memory" in error.cuda.text
