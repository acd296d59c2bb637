"""Real models in transformers, and their bits beside PyTorch's.

Real models come from the Hugging Face cache and are never downloaded here. To have them, run
`hf download NAME --include 'model.safetensors' '*.json' '*.txt' '*.model'` for each.
"""

import importlib
from pathlib import Path

import pytest
from models.tiny import torch, transformers

pytestmark = [pytest.mark.huge, pytest.mark.timeout(900)]

TYPES = {"bf16": "bfloat16", "f16": "float16"}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load_file(path):
    return importlib.import_module("safetensors.torch").load_file(path)


def cached(name):
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(name, file) for file in ("model.safetensors", "config.json")]
    if not all(isinstance(path, str) for path in paths):
        pytest.skip(f"{name} is not in the Hugging Face cache")
    return Path(paths[0]).parent


def assert_same_bits(actual, expected, name):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    assert torch.equal(*(each.flatten().view(torch.uint8) for each in (actual, expected))), name


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize(
    ("name", "loader", "prompt", "word"),
    [
        ("openai-community/gpt2", "AutoModelForCausalLM", "One, two, three,", "four"),
        ("google/flan-t5-small", "AutoModelForSeq2SeqLM", "Translate to German: water", "Wasser"),
    ],
)
def test_a_cast_model_generates_text(run, name, loader, prompt, word, type):
    folder, dtype = cached(name), getattr(torch, TYPES[type])
    run(f"submit convert --to {type} {folder} -o out")
    converted = load_file("out/model.safetensors")
    for key, tensor in load_file(folder / "model.safetensors").items():
        stays = type == "f16" and key.endswith("DenseReluDense.wo.weight")
        assert_same_bits(converted[key], tensor if stays else tensor.to(dtype), key)
    model = getattr(transformers, loader).from_pretrained("out", dtype="auto")
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    tokens = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=4)
    assert model.dtype == dtype
    assert word in tokenizer.decode(tokens[0])


def by_formula(weight, kind):
    rows, columns = weight.shape
    tile = {"tensor": (rows, columns), "row": (1, columns), "block": (128, 128)}[kind]
    tiles = weight.float().view(rows // tile[0], tile[0], columns // tile[1], tile[1])
    scales = tiles.abs().amax((1, 3), keepdim=True) / 448
    values = (tiles / scales).clamp(-448, 448).to(torch.float8_e4m3fn)
    return values.view(rows, columns), scales.view(1) if kind == "tensor" else scales[:, 0, :, 0]


def check_formula(folder, kind):
    converted = load_file("fp8/model.safetensors")
    for key, weight in load_file(Path(folder) / "model.safetensors").items():
        if not key.endswith("_proj.weight"):
            assert_same_bits(converted[key], weight, key)
            continue
        values, scales = by_formula(weight, kind)
        assert_same_bits(converted[key], values, key)
        suffix = "_scale_inv" if kind == "block" else "_scale"
        assert_same_bits(converted[key + suffix], scales, key)


def logits(folder, tokens):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, device_map="cpu", output_loading_info=True
    )
    assert not report["missing_keys"] and not report["unexpected_keys"]
    with torch.no_grad():
        return model(tokens).logits.float()


def check_scaled(run, folder, kind, tokens):
    """A wrong layout is off by more than the logits' own size."""
    run(f"submit convert --to e4m3fn --scale {kind} {folder} -o fp8")
    check_formula(folder, kind)
    run("submit convert --to bf16 fp8 -o back")
    original = logits(folder, tokens)
    for converted in ("fp8", "back"):
        error = ((logits(converted, tokens) - original).norm() / original.norm()).item()
        print(f"{kind}, {converted}: the logits are off by {error:.1%}")
        assert error < 0.25


@pytest.mark.parametrize("kind", ["tensor", "row", "block"])
@pytest.mark.parametrize("tied", [False, True])
def test_a_random_llama_in_fp8(run, kind, tied):
    torch.manual_seed(0)
    sizes = dict(hidden_size=256, intermediate_size=384, num_hidden_layers=2, vocab_size=200)
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, tie_word_embeddings=tied)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained("in")
    check_scaled(run, "in", kind, torch.randint(200, (2, 16)))


@pytest.mark.parametrize("kind", ["tensor", "row"])
def test_a_real_llama_in_fp8(run, kind):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder := cached(SMOL))
    prompt = tokenizer("The capital of France is Paris, and it lies on", return_tensors="pt")
    check_scaled(run, folder, kind, prompt.input_ids)


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [("openai-community/gpt2", "row", "GPT-2"), (SMOL, "block", "use --scale row")],
)
def test_real_models_that_would_load_wrongly(refusal, name, kind, cause):
    assert cause in refusal(f"submit convert --to e4m3fn --scale {kind} {cached(name)} -o out")
