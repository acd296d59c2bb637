"""Tries every model_type that transformers has, and every class of those that are not refused.
It takes some minutes, so it runs only when it is named."""

import collections
import json
import shutil

import pytest
from cli.files import normal, save_model
from models import tiny
from models.loading import SCHEMES, Original
from models.tiny import transformers

pytestmark = pytest.mark.timeout(0)


def is_refused_unseen(run, model_type):
    """A model_type that is not known is refused whatever its weights, so none are built."""
    shutil.rmtree("in", ignore_errors=True)
    config = {"model_type": model_type, "text_config": {"model_type": "llama"}}
    save_model("in", {"a.weight": normal(128, 128), "b.weight": normal(128, 128)}, config)
    message = run(f"submit convert {SCHEMES['row']} in -o refused", status=1).stderr
    return "has not been tested" in message or "GPT-2" in message


def try_class(run, model_type, architecture):
    try:
        original = Original(run, model_type, architecture)
    except Exception:
        yield "classes that do not run on the tests' inputs", architecture
        return
    yield "classes built", architecture
    for scheme in SCHEMES:
        name = f"{architecture} {scheme}"
        if original.convert(scheme, status=None).returncode:
            yield "conversions refused", name
            continue
        try:
            original.check_loads(scheme)
            yield "conversions that load rightly", name
        except Exception as error:
            yield "conversions that load wrongly", f"{name}: {error!r:.200}"


def test_no_conversion_loads_wrongly(run, capsys):
    found = collections.defaultdict(list)
    for model_type in transformers.CONFIG_MAPPING.keys():  # noqa: SIM118
        if is_refused_unseen(run, model_type):
            found["model types refused"].append(model_type)
            continue
        found["model types known"].append(model_type)
        for architecture in tiny.architectures(model_type):
            for outcome, name in try_class(run, model_type, architecture):
                found[outcome].append(name)
    with capsys.disabled():
        print(json.dumps({outcome: len(names) for outcome, names in found.items()}, indent=1))
    with open("sweep.json", "w") as file:
        json.dump(found, file, indent=1)
    assert not found["conversions that load wrongly"]
