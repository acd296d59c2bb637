"""Every weight file of a folder is converted, checked, refused or named as left out."""

import json
import resource
from pathlib import Path

import numpy as np
import pytest
from cli import files
from cli.files import BF16, assert_same_tensors, listing, load, normal, save, save_model

TENSORS = {"a.weight": normal(4, 8), "b.weight": normal(2, 8), "c.bias": normal(3)}
AS_BF16 = {name: array.astype(BF16) for name, array in TENSORS.items()}
CAST, CHECK = "submit convert --to bf16 in -o out", "submit reduce --op stats --require-finite in"


def write(path, content=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        Path(path).write_text(content)
    else:
        save(path, content)


@pytest.mark.parametrize("command", [CAST, CHECK])
@pytest.mark.parametrize("rival", ["model", "consolidated", "model.fp16", "model-1-of-1"])
def test_rival_weights(run, refusal, command, rival):
    save_model("in", TENSORS)
    write(f"in/{rival}.safetensors", {"other": np.array([np.nan])})
    message = refusal(command)
    assert "two rival sets" in message and f"{rival}.safetensors" in message
    run(f"{command} {message[message.index('--except') :]}")
    assert not Path(f"out/{rival}.safetensors").exists()


@pytest.mark.parametrize("shards", [0, 2], ids=["one file", "fewer shards"])
def test_the_shards_of_an_earlier_save(run, refusal, shards):
    if shards:
        save_model("in", TENSORS, shards=shards)
    else:
        write("in/model.safetensors", TENSORS)
    before = listing("in")
    for number in (1, 2, 3):
        write(f"in/model-0000{number}-of-00003.safetensors", {f"old{number}": normal(2)})
    message = refusal(CAST)
    run(f"{CAST} {message[message.index('--except') :]}")
    assert listing("out") == before
    assert_same_tensors(load("out"), AS_BF16)


@pytest.mark.parametrize("suffix", ["safetensors", "bin"])
def test_an_adapter_beside_its_model(run, refusal, suffix):
    write("in/model.safetensors", TENSORS)
    write(f"in/adapter_model.{suffix}", {"lora_A.weight": normal(2, 8)})
    write("in/adapter_config.json", "{}")
    assert "--except" in refusal(CAST)
    run(f"{CAST} --except adapter_model.{suffix}")
    assert listing("out") == ["model.safetensors"]


def test_variants_of_a_nested_model(run, refusal):
    for variant in ("", ".fp16"):
        write(f"in/unet/diffusion_pytorch_model{variant}.safetensors", TENSORS)
    message = refusal(CAST)
    assert "--except 'unet/diffusion_pytorch_model.fp16.safetensors'" in message
    assert "matches no weight file" in refusal(f"{CAST} --except fp16.safetensors")
    run(f"{CAST} --except '*.fp16.safetensors'")
    assert listing("out/unet") == ["diffusion_pytorch_model.safetensors"]


def test_an_index_goes_with_its_shards(run, refusal):
    save_model("in", TENSORS)
    write("in/model.safetensors", TENSORS)
    run(f"{CAST} --except 'model-*.safetensors'")
    assert listing("out") == ["config.json", "model.safetensors"]
    Path("in/model.safetensors").rename("in/other.safetensors")
    write("in/other.safetensors.index.json", '{"weight_map": {"c.bias": "other.safetensors"}}')
    assert "two rival sets" in refusal(CHECK)


@pytest.mark.parametrize("command", [CAST, CHECK])
@pytest.mark.parametrize("lost", [1, 2, 3])
@pytest.mark.parametrize("has_index", [False, True])
def test_a_missing_shard(run, refusal, command, lost, has_index):
    save_model("in", TENSORS, shards=3)
    if not has_index:
        Path("in/model.safetensors.index.json").unlink()
    run(CHECK)
    Path(f"in/model-0000{lost}-of-00003.safetensors").unlink()
    assert f"model-0000{lost}-of-00003.safetensors" in refusal(command)


@pytest.mark.parametrize("name", ["model_0{}-of-02", "model_{}_of_2", "llama-2-7b.{}-of-2"])
def test_other_numberings_of_shards(run, refusal, name):
    write(f"in/{name.format(1)}.safetensors", TENSORS)
    assert f"{name.format(2)}.safetensors is missing" in refusal(CHECK)
    write(f"in/{name.format(2)}.safetensors", {"d": normal(2)})
    run(CHECK)


@pytest.mark.parametrize("command", [CAST, CHECK])
@pytest.mark.parametrize("part", ["unet", "2_Dense"])
def test_a_download_that_was_cut_short(run, refusal, command, part):
    write("in/vae/diffusion_pytorch_model.safetensors", TENSORS)
    write("in/model_index.json", '{"unet": [], "vae": [], "scheduler": []}')
    for name in (f"{part}/config.json", "onnx/config.json", "scheduler/scheduler_config.json"):
        write(f"in/{name}", "{}")
    write(unfinished := f"in/{part}/model.safetensors.part")
    assert "unfinished download" in refusal(command)
    Path(unfinished).unlink()
    message = refusal(command)
    assert f"in/{part}: its weights are missing" in message
    run(f"{command} {message[message.index('--except') :]}")


def test_links_that_are_not_followed_are_unchecked(run):
    save_model("in", TENSORS)
    write("elsewhere/unet/model.safetensors", {"w": np.array([np.nan])})
    Path("in/pipeline").symlink_to("../elsewhere")
    Path("in/vae").symlink_to("gone")
    assert json.loads(run(f"{CHECK} --json").stdout)["unchecked"] == ["pipeline", "vae"]


def test_nested_models(run, words):
    save_model("in", TENSORS, {"model_type": "bert"})
    save_model("elsewhere", TENSORS, {"in_features": 8})
    Path("in/2_Dense").symlink_to("../elsewhere")
    Path("in/loop").symlink_to(".")
    write("in/a/unet/diffusion_pytorch_model.safetensors", TENSORS)
    report = json.loads(run(f"{CAST} --json --except 'a/unet/c.*'").stdout)
    assert "2_Dense/a.weight" in report["converted"] and len(report["converted"]) == 8
    assert_same_tensors(load("out/2_Dense"), AS_BF16)
    assert_same_tensors(load("out/a/unet"), AS_BF16 | {"c.bias": TENSORS["c.bias"]})
    assert files.read_json("out/2_Dense/config.json") == {"in_features": 8}
    assert files.read_json("out/config.json")["torch_dtype"] == "bfloat16"
    assert len(words("submit convert --to f32 in:2_Dense/c.bias")) == 3
    run(CHECK)
    write("in/a/unet/diffusion_pytorch_model.safetensors", {"w": np.array([np.nan])})
    assert "a/unet/w: 1 NaN" in run(CHECK, status=6).stderr


def test_nested_models_are_quantized_where_that_loads(run, refusal):
    layer = {"encoder.layer.0.output.dense.weight": normal(8, 8)}
    save_model("in", layer, {"model_type": "bert"}, shards=1)
    save_model("in/2_Dense", {"linear.weight": normal(4, 8)}, {"in_features": 8}, shards=1)
    command = "submit convert --to e4m3fn --scale row in -o"
    assert "not known to load when quantized): 2_Dense/linear" in run(f"{command} out").stderr
    assert_same_tensors(load("out/2_Dense"), load("in/2_Dense"))
    assert files.read_json("out/2_Dense/config.json") == {"in_features": 8}
    write("in/unet/diffusion_pytorch_model.safetensors", {"x.weight": normal(99, 99)})
    assert "in/unet: no config.json gives its model_type" in refusal(f"{command} other")


def test_no_stale_weights_are_copied(run):
    stale = ["pytorch_model.bin", "tf_model.h5", "q4.gguf", "onnx/model.onnx", "._a.safetensors"]
    stale += ["original/consolidated.00.pth", "openvino/openvino_model.bin"]
    stale += ["model.npz", "model_state.pdparams", "ggml-base.bin", "a.mlpackage/Data/weight.bin"]
    save_model("in", TENSORS)
    before = listing("in")
    for name in [*stale, "pytorch_model.bin.index.json", "training_args.bin"]:
        write(f"in/{name}", "bytes")
    message = run(CAST).stderr
    copied = {path.name for path in Path("out").rglob("*") if path.is_file()}
    assert copied == {*before, "training_args.bin"}
    assert all(f"{name} is not copied" in message for name in stale)
    unchecked = json.loads(run(f"{CHECK} --json").stdout)["unchecked"]
    assert set(unchecked) == {*stale, "training_args.bin"}


@pytest.mark.parametrize("command", [CAST, CHECK])
def test_weights_that_cannot_be_read(run, refusal, command):
    save_model("in", TENSORS)
    write("in/2_Dense/pytorch_model.bin")
    assert "2_Dense/pytorch_model.bin: is a pickle" in refusal(command)
    run(f"{command} --except '*.bin'")
    Path("in/2_Dense/model.safetensors").symlink_to("gone")
    assert "2_Dense/model.safetensors: is neither a file" in refusal(CHECK)


@pytest.mark.parametrize("command", [CAST, CHECK])
@pytest.mark.parametrize("name", ["model.pkl", "model.joblib", "model.ckpt.data-00000-of-00001"])
def test_a_model_in_a_rarer_format(run, refusal, command, name):
    save_model("in", TENSORS)
    write(f"in/head/{name}", "bytes")
    assert f"head/{name}: is a pickle or another format" in refusal(command)
    Path(f"in/head/{name}").rename(f"in/{name}")
    assert "holds the same weights" in run(command).stderr and not Path(f"out/{name}").exists()


def test_a_tensorflow_saved_model_is_stale(run):
    save_model("in", TENSORS)
    stale = ["saved/1/saved_model.pb", "saved/1/variables/variables.data-00000-of-00001"]
    for name in stale:
        write(f"in/{name}", "bytes")
    message = run(CAST).stderr
    for name in stale:
        assert f"{name} is not copied" in message and not Path("out", name).exists()
    assert json.loads(run(f"{CHECK} --json").stdout)["unchecked"] == stale
    run(f"{CHECK} --except '*.data-00000-of-00001'")


@pytest.mark.parametrize("name", ["model.weights", "blob", "frozen_graph.pb", "scaler.pkl"])
def test_a_file_that_may_hold_weights_is_named(run, name):
    save_model("in", TENSORS)
    for large in (name, "tokenizer.json"):
        Path("in", large).write_bytes(bytes(16 << 20))
    message = run(CAST).stderr
    assert f"{name} is copied, not converted" in message and "tokenizer" not in message
    assert json.loads(run(f"{CHECK} --json").stdout)["unchecked"] == [name]


@pytest.mark.parametrize("command", [CAST, CHECK])
@pytest.mark.parametrize(("whole", "lacking"), [("in", "in/encoder"), ("in/head", "in")])
def test_a_folder_with_only_an_index_of_pickles(run, refusal, command, whole, lacking):
    save_model(whole, TENSORS)
    for name in ("pytorch_model.bin.index.json", "config.json", "training_args.bin"):
        write(f"{lacking}/{name}", "{}")
    message = refusal(command)
    assert f"{lacking}: its weights are missing" in message
    run(f"{command} {message[message.index('--except') :]}")


def test_a_conversion_that_changes_nothing_fails(run, refusal):
    save_model("in", TENSORS | {"steps": np.array([1], np.int8)})
    message = refusal("submit convert --to i8 in -o out")
    assert "nothing would change" in message and "--only converts them" in message
    assert "no tensor is chosen" in refusal(f"{CAST} --except '*'")
    run("submit convert --to f32 in -o out")


def test_a_table_of_positions_does_not_make_a_model_i8(run, refusal):
    save_model("in", TENSORS | {"position_ids": np.arange(4)})
    assert "--to w8a8" in refusal("submit convert --to i8 in -o out")
    run("submit convert --to i8 --only position_ids in -o out")
    assert load("out")["position_ids"].dtype == np.int8


def test_more_shards_than_descriptors(run):
    tensors = {f"t{i}": normal(3, 100, seed=i) for i in range(200)}
    save_model("in", tensors, shards=200)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    run(CAST, preexec_fn=limit)
    run(CHECK, preexec_fn=limit)
    assert_same_tensors(load("out"), {name: array.astype(BF16) for name, array in tensors.items()})


def test_tensors_of_unknown_types(run, words, refusal):
    header = {
        "odd": {"dtype": "F6_E2M3", "shape": [4], "data_offsets": [0, 3]},
        "complex": {"dtype": "C64", "shape": [1], "data_offsets": [3, 11]},
        "w": {"dtype": "F32", "shape": [1], "data_offsets": [11, 15]},
    }
    Path("in").mkdir()
    Path("in/model.safetensors").write_bytes(files.pack(header, b"odd12345678\0\0\x80\x3f"))
    assert "copied unchecked): odd, complex" in run(CAST).stderr
    content = Path("out/model.safetensors").read_bytes()
    assert content.endswith(b"12345678\x80\x3fodd")
    assert b'"odd":{"dtype":"F6_E2M3","shape":[4]' in content
    assert "complex is unchecked: its type, C64" in run(CHECK).stderr
    assert words("submit reduce --op sum in:w") == ["1"]
    assert "C64" in refusal("submit reduce --op sum in:complex")
