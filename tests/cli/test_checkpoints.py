"""safetensors files and model folders: casts, stats and damaged files."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import safetensors
from cli import files
from cli.files import BF16, assert_same, assert_same_tensors, listing, load, normal, save

TENSORS = {
    "mask": np.array([True, False, True]),
    "layer.weight": normal(1100, 1000),
    "layer.bias": normal(7, dtype=np.float64),
    "steps": np.array(5),
    "empty": normal(0, 4),
    **{f"small.{i}": normal(3, i) for i in range(1, 200)},
}


def cast(tensors, dtype, keep=()):
    return {
        name: array if name in keep or array.dtype.kind in "biu" else array.astype(dtype)
        for name, array in tensors.items()
    }


def test_a_file_keeps_its_names_shapes_and_metadata(run):
    save("in.safetensors", TENSORS, {"format": "pt", "note": "é"})
    done = run("submit convert --to f16 in.safetensors -o in.safetensors")
    assert_same_tensors(load("in.safetensors"), cast(TENSORS, np.float16))
    with safetensors.safe_open("in.safetensors", "numpy") as file:
        assert file.metadata() == {"format": "pt", "note": "é"}
    assert "left 2 alone (integer or bool): mask, steps" in done.stderr


def test_patterns(run, refusal):
    save("in.safetensors", tensors := {name: normal(2) for name in ("a.w", "a.b", "c.w", "d.w")})
    command = "submit convert --to bf16 in.safetensors -o out.safetensors"
    report = json.loads(run(f"{command} --only 'a.*' --only c.w --except '*.b' --json").stdout)
    assert report["converted"] == ["a.w", "c.w"]
    assert_same_tensors(load("out.safetensors"), cast(tensors, BF16, keep=("a.b", "d.w")))
    assert "'norm' matches no tensor" in refusal(f"{command} --except norm")


@pytest.mark.parametrize(("type", "dtype"), [("bf16", BF16), ("f16", np.float16)])
def test_tensors_that_need_f32_stay(run, type, dtype):
    keep = ["m.A_log", "m.dt_bias", "a.sinks", "gate.e_score_correction_bias"]
    t5 = "layer.1.DenseReluDense.wo.weight"
    save("in.safetensors", tensors := {name: normal(2) for name in [*keep, t5, "attn.wo.weight"]})
    done = run(f"submit convert --to {type} in.safetensors -o out.safetensors")
    assert_same_tensors(
        load("out.safetensors"), cast(tensors, dtype, keep + [t5] * (type == "f16"))
    )
    assert "m.A_log" in done.stderr
    run(f"submit convert --to {type} --only m.A_log in.safetensors -o out.safetensors")
    assert load("out.safetensors")["m.A_log"].dtype == dtype


def test_one_tensor(run, words, refusal):
    save("in.safetensors", {"a:b": np.array([[1.5, 2]]), "other": normal(2)})
    assert words("submit reduce --op sum in.safetensors:a:b") == ["3.5"]
    run("submit convert --to bf16 in.safetensors:a:b -o one.safetensors")
    assert_same_tensors(load("one.safetensors"), {"a:b": np.array([[1.5, 2]], BF16)})
    assert words("submit convert --to f32 one.safetensors") == ["1.5", "2"]
    assert "no tensor c" in refusal("submit reduce --op sum in.safetensors:c")
    assert "in.safetensors:NAME" in refusal("submit reduce --op sum in.safetensors")
    assert "lose the rest" in refusal(
        "submit convert --to f16 in.safetensors:other -o in.safetensors"
    )


def test_a_folder(run):
    files.save_model("in", tensors := {**TENSORS, "layer.bias": normal(7)})
    config = '{"torch_dtype": "float32", "eps": 1e-05, "limit": [0.0, Infinity], "name": "N1.5",'
    Path("in/config.json").write_text(config + '"text_config": {"dtype": "float32"}}')
    Path("in/pooling").mkdir()
    Path("blob").write_text("words")
    Path("in/pooling/vocab.txt").symlink_to("../../blob")
    run("submit convert --to bf16 in/ -o in/out/")
    assert_same_tensors(converted := load("in/out"), cast(tensors, BF16))
    assert listing("in/out") == [name for name in listing("in") if name != "out"]
    assert Path("in/out/pooling/vocab.txt").read_text() == "words"
    assert files.read_json("in/out/model.safetensors.index.json") == {
        "metadata": {"total_size": sum(array.nbytes for array in converted.values())},
        "weight_map": files.read_json("in/model.safetensors.index.json")["weight_map"],
    }
    assert files.read_json("in/out/config.json") == {
        **files.read_json("in/config.json"),
        "torch_dtype": "bfloat16",
        "text_config": {"dtype": "bfloat16"},
    }
    assert "1e-05" in Path("in/out/config.json").read_text()


def test_a_failed_folder_leaves_nothing(refusal):
    files.save_model("in", {"a": normal(5), "b": np.array([1, 1e6], np.float32)})
    before = listing("in")
    assert ":b: 1 value does not fit f16" in refusal("submit convert --to f16 in -o out")
    assert "not empty" in refusal("submit convert --to bf16 in -o in")
    assert (listing(), listing("in")) == (["in"], before)


@pytest.mark.parametrize("shard", ["../outside.safetensors", "{}/outside.safetensors", "gone", 1])
def test_an_index_never_steers_a_path(refusal, tmp_path, shard):
    files.save_model("in", {"a": normal(5)}, shards=1)
    save("outside.safetensors", {"a": normal(5)})
    index = {"weight_map": {"a": shard if shard == 1 else shard.format(tmp_path)}}
    Path("in/model.safetensors.index.json").write_text(json.dumps(index))
    assert "not a .safetensors file in the folder" in refusal("submit convert --to f16 in -o out")


def test_pickles_and_pointers_are_refused(refusal):
    Path("in").mkdir()
    Path("in/pytorch_model.bin").write_bytes(bytes(16))
    assert "pickle" in refusal("submit convert --to f16 in -o out")
    assert "pickle" in refusal("submit convert --type f32 --to f16 in/pytorch_model.bin -o x.bin")
    Path("in/model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal("submit reduce --op stats in")


def entry(shape=(1,), offsets=(0, 4), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"abc", "truncated"),
        (b"\xff" * 16, "header claims"),
        (files.pack(b"{"), "damaged"),
        (files.pack([]), "not an object"),
        (files.pack(b'{"a": {}, "a": {}}'), "duplicate"),
        (files.pack({"a": entry()}, bytes(3)), "truncated"),
        (files.pack({"a": entry()}, bytes(5)), "after its last tensor"),
        (files.pack({"a": entry(shape=[2])}, bytes(4)), "takes 8 bytes"),
        (files.pack({"a": entry(shape=[-1])}, bytes(4)), "impossible shape"),
        (files.pack({"a": entry(shape=[2**62, 4], offsets=[0, 0])}), "impossible shape"),
        (files.pack({"a": entry(offsets=[4, 8])}, bytes(8)), "gap"),
        (files.pack({"a": entry(), "b": entry()}, bytes(4)), "overlaps"),
        (files.pack({"a": entry(dtype="F8_E8M0")}, bytes(4)), "takes 1 bytes"),
        (files.pack({"a": entry(dtype="C64", offsets=[4, 0])}, bytes(4)), "offsets are 4 to 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files(refusal, content, cause):
    Path("in.safetensors").write_bytes(content)
    assert cause in refusal("submit reduce --op stats in.safetensors")


def test_stats(run):
    files.save_model("in", TENSORS)
    done = run("submit reduce --op stats --require-finite --json in")
    rows = {row["name"]: row for row in json.loads(done.stdout)["tensors"]}
    assert rows.keys() == TENSORS.keys()
    for name, array in TENSORS.items():
        row = rows[name]
        assert (row["shape"], row["count"]) == (list(array.shape), array.size)
        if array.size:
            assert (row["min"], row["max"]) == (array.min().item(), array.max().item())
            mean = math.fsum(array.ravel().tolist()) / array.size
            assert math.isclose(row["mean"], mean, rel_tol=1e-15)
    table = run("submit reduce --op stats --only steps in").stdout.splitlines()
    assert [line.split() for line in table] == [
        [
            "name",
            "type",
            "shape",
            "count",
            "min",
            "max",
            "mean",
            "std",
            "nans",
            "infinities",
            "zeros",
        ],
        ["steps", "i64", "[]", "1", "5", "5", "5", "0", "0", "0", "0"],
    ]


def test_require_finite(run):
    bad = normal(1_000_000)
    bad[-1] = np.nan
    save(
        "in.safetensors", {"good": normal(3), "nan": bad, "inf": np.array([np.inf]), "no": bad[:0]}
    )
    command = "submit reduce --op stats --require-finite in.safetensors"
    message = run(command, status=6).stderr
    assert "nan: 1 NaN and 0 infinite" in message and "inf: 0 NaN and 1 infinite" in message
    assert "good" not in message
    run(f"{command} --only good")
    for nothing in ("--only no", "--except '*'"):
        assert "nothing was checked" in run(f"{command} {nothing}", status=1).stderr


def test_names_cannot_steer_the_terminal(run):
    name = "a\x1b[2J\n\u202e\x9b/../é"
    save("in.safetensors", {name: np.array([np.nan])})
    done = run("submit reduce --op stats --require-finite in.safetensors", status=6)
    for text in (done.stdout, done.stderr):
        assert r"a\x1b[2J\x0a\xe2\x80\xae\xc2\x9b/../é" in text
    printed = run("submit reduce --op stats --json in.safetensors").stdout
    assert printed.isascii() and json.loads(printed)["tensors"][0]["name"] == name


def test_public_files(run, vectors):
    folder = vectors / "safetensors"
    for number, path in enumerate([folder / "sharded", *folder.rglob("*.safetensors")]):
        output = f"{number}{path.suffix}"
        has_floats = any(array.dtype.kind not in "biu" for array in load(path).values())
        run(f"submit convert --to f64 {path} -o {output}", status=0 if has_floats else 1)
        if not has_floats:
            continue
        converted = load(output)
        for name, array in cast(load(path), np.float64).items():
            np.testing.assert_array_equal(converted[name], array, strict=True)
    run(f"submit convert --to i64 {folder}/non_sharded/model.numpy.safetensors:int8_35 -o out.npy")
    assert_same(np.load("out.npy"), np.arange(15).reshape(3, 5))


def many_sizes(count):
    """Tiny tensors, with a large one now and then, and none of them next to its like."""
    return {f"t{i}": normal(50_000 if i % 70 == 69 else i % 5, seed=i) for i in range(count)}


def test_many_tiny_tensors(run):
    save("in.safetensors", tensors := many_sizes(300))
    run("submit convert --to bf16 in.safetensors -o out.safetensors")
    assert_same_tensors(load("out.safetensors"), {k: v.astype(BF16) for k, v in tensors.items()})
    rows = json.loads(run("submit reduce --op stats --json in.safetensors").stdout)["tensors"]
    maxima = {name: array.max() if array.size else None for name, array in tensors.items()}
    assert {row["name"]: row["max"] for row in rows} == maxima


@pytest.mark.parametrize("bad", [(68, 69), (69, 71), (3, 4), (139, 299), (299,)], ids=str)
def test_the_first_tensor_that_fails_is_named(refusal, bad):
    tensors = many_sizes(300)
    for i in bad:
        tensors[f"t{i}"][0] = 1e9
    save("in.safetensors", tensors)
    message = refusal("submit convert --to f16 in.safetensors -o out.safetensors")
    assert f":t{bad[0]}: 1 value does not fit f16" in message and listing() == ["in.safetensors"]
