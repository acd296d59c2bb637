"""gpujobctl compare, against NumPy."""

import json

import numpy as np
import pytest
from cli.files import BF16, load, normal, save, save_model

EXPERTS = "model.layers.0.mlp.experts"


def expected(pairs):
    a, b = (
        np.concatenate([x.astype(float).ravel() for x in side]) for side in zip(*pairs, strict=True)
    )
    error = np.linalg.norm(a - b) / np.linalg.norm(a)
    return pytest.approx({"largest_difference": abs(a - b).max(), "relative_error": error}, 1e-8)


@pytest.mark.parametrize("target", ["bf16", "nvfp4", "w4a16", "e4m3fn --scale row"])
def test_a_model_and_its_conversion(run, target):
    tensors = {f"model.layers.{i}.mlp.up_proj.weight": normal(700 * i + 1, 1024) for i in range(3)}
    save_model("in", tensors | {"steps": np.array([10**9])}, {"model_type": "llama"})
    run(f"submit convert --to {target} in -o out")
    run("submit convert --to f32 out -o back")
    back = load("back")
    report = json.loads(run("compare in out --json").stdout)
    rows = {row.pop("name"): row for row in report.pop("tensors")}
    assert rows.pop("steps") == {"largest_difference": 0, "relative_error": 0}
    assert rows == {name: expected([(tensors[name], back[name])]) for name in tensors}
    assert report.pop("whole") == expected([(tensors[name], back[name]) for name in tensors])
    assert not any(report.values())
    run("compare out back --tolerance 0")


def test_stacked_experts_match_their_split_form(run):
    stacks = {
        f"{EXPERTS}.gate_up_proj": normal(2, 32, 64),
        f"{EXPERTS}.down_proj": normal(2, 32, 32),
    }
    save_model("in", stacks, {"model_type": "qwen3_moe"})
    run("submit convert --to e4m3fn --scale row in -o out")
    for sides in ("in out", "out in"):
        assert (
            len(json.loads(run(f"compare {sides} --tolerance 0.04 --json").stdout)["tensors"]) == 6
        )


def test_the_tolerance(run):
    same = {"zeros": np.zeros(3), "empty": normal(0, 2), "w": np.array([3.0, 4])}
    save("a.safetensors", same | {"old": normal(1), "grown": normal(2), "nan": normal(1)})
    changed = {
        "w": np.array([3, 4.5]),
        "new": normal(1),
        "grown": normal(3),
        "nan": np.array([np.nan]),
    }
    save("b.safetensors", same | changed)
    command = "compare a.safetensors b.safetensors"
    lines = [" ".join(line.split()) for line in run(command).stdout.splitlines()]
    assert {"w 0.5 0.1", "zeros 0 0", "nan nan nan", "(whole) nan nan"} < set(lines)
    assert lines[-3:] == [
        "only in a.safetensors: old",
        "only in b.safetensors: new",
        "of different shapes: grown",
    ]
    run(f"{command} --tolerance 0.1 --only w")
    assert "1 of 1 tensors" in run(f"{command} --tolerance 0.09 --only w", status=6).stderr
    for name in ("old", "new", "grown", "nan"):
        run(f"{command} --tolerance 1e9 --only w --only {name}", status=6)
    assert "nothing was compared" in run(f"{command} --only old", status=1).stderr
    for option in ("--only", "--except"):
        mistyped = run(f"{command} --tolerance 1 --only w {option} typo", status=1)
        assert f"{option} 'typo' matches no tensor" in mistyped.stderr


def test_a_file_is_left_out_of_the_side_that_has_it(run):
    save_model("in", {"a": normal(4), "b": normal(4)})
    save("in/consolidated.safetensors", {"c": normal(4)})
    run("submit convert --to f64 --except consolidated.safetensors in -o out")
    for sides in ("in out", "out in"):
        run(f"compare {sides} --except consolidated.safetensors --tolerance 0")


def test_an_unknown_type_still_has_a_shape(run):
    for name, count in (("a", 2), ("b", 3)):
        save(f"{name}.safetensors", {"w": normal(1), "c": np.zeros(count, np.complex64)})
    run("compare a.safetensors a.safetensors --tolerance 0")
    report = run("compare a.safetensors b.safetensors --tolerance 0", status=6).stdout
    assert "of different shapes: c" in report


def test_arrays(run, refusal):
    np.save("a.npy", matrix := normal(4, 32, dtype=BF16).astype(np.float32))
    save("b.safetensors", {"w": matrix.astype(BF16), "other": normal(1)})
    run("compare a.npy b.safetensors:w --tolerance 0")
    assert "b.safetensors:NAME" in refusal("compare a.npy b.safetensors")
    run("submit convert --to mxfp8 a.npy -o q.safetensors")
    run("compare a.npy q.safetensors --tolerance 0.04")
    run("compare a.npy q.safetensors:weight --tolerance 0.04")
    run("compare a.npy q.safetensors --tolerance 0.01", status=6)
    assert "0 or more" in refusal("compare a.npy a.npy --tolerance -1", 2)


@pytest.mark.parametrize("count", [9, 700_000])
def test_equal_infinities_are_no_difference(run, count):
    a = normal(count)
    a[::4], a[1] = -np.inf, np.inf
    b, finite = a.astype(BF16), np.isfinite(a)
    save("a.safetensors", {"mask": a, "only": np.full(2, np.inf)})
    save("b.safetensors", {"mask": b, "only": np.full(2, np.inf, np.float16)})
    run("compare a.safetensors a.safetensors --tolerance 0")
    report = json.loads(run("compare a.safetensors b.safetensors --json").stdout)
    assert report["whole"] == expected([(a[finite], b[finite])])
    run("compare a.safetensors b.safetensors --tolerance 1e-5", status=6)


@pytest.mark.parametrize(
    ("a", "b", "largest"),
    [("inf", "-inf", "inf"), ("inf", "1", "inf"), ("1", "inf", "inf"), ("nan", "nan", "nan")],
)
def test_other_values_that_are_not_finite_still_differ(run, a, b, largest):
    for name, value in (("a", a), ("b", b)):
        np.save(name, np.array([np.inf, 1, float(value)]))
    report = json.loads(run("compare a.npy b.npy --tolerance 1e9 --json", status=6).stdout)
    assert report["whole"]["largest_difference"] == largest
