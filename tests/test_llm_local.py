"""Local LLMs that change, collapse or cannot be run. The models are tiny and untrained."""

import json
import shutil
import weakref
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

from lg_cotrain import Labeler
from lg_cotrain.errors import InputError
from lg_cotrain.llm import local, scoring

CLASSES = ["billing", "delivery"]
SIZES = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_hidden_layers": 1,
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llm")
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    torch.manual_seed(0)
    config = AutoConfig.for_model("llama", vocab_size=len(tokenizer), **SIZES)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def llm(original, tmp_path):
    return shutil.copytree(original, tmp_path / "llm")


def test_new_weights_on_the_hub_get_new_labels(llm, tmp_path, monkeypatch):
    def asked_after_publishing(revision):
        repository = tmp_path / "hub" / "models--lab--tiny"
        shutil.copytree(llm, repository / "snapshots" / revision, dirs_exist_ok=True)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(revision)
        return labeler.label(["Late"]).attrs["asked"]

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    labeler = Labeler("lab/tiny", CLASSES, cache=tmp_path / "labels", progress=False)
    assert [asked_after_publishing(digit * 40) for digit in "aaba"] == [1, 0, 1, 0]


def test_label_counts_the_classes_and_warns_of_a_collapse(llm, cli):
    Path("in.csv").write_text("text\n" + "".join(f"ticket {n}\n" for n in range(20)))
    status, said = cli(
        f"label in.csv --out o.csv --llm {llm} --classes 'late,very very late'"
    )
    assert status == 0 and "Classes: 20 late." in said
    assert "Warning: The LLM answered 'late' for 20 of 20" in said
    assert "Warning: The LLM never answered ['very very late']" in said


def test_a_template_that_opens_a_thought_has_it_closed(llm, monkeypatch):
    def spy(model, prompts, *rest, real=scoring.causal_scores):
        read.extend(AutoTokenizer.from_pretrained(llm).batch_decode(prompts))
        return real(model, prompts, *rest)

    read = []
    template = "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"
    template += "{% if add_generation_prompt %}<think>\n{% endif %}"
    (llm / "chat_template.jinja").write_text(template)
    monkeypatch.setattr(scoring, "causal_scores", spy)
    Labeler(llm, CLASSES, cache=False, progress=False).label(["Late"])
    assert read[0].rstrip().endswith("</think>")


@pytest.mark.parametrize(
    "settings",
    [
        {"quant_method": "awq", "bits": 4},
        {"quant_method": "bitsandbytes", "load_in_4bit": True},
    ],
)
def test_a_quantised_checkpoint_gets_a_message(llm, settings):
    config = json.loads((llm / "config.json").read_text())
    (llm / "config.json").write_text(
        json.dumps(config | {"quantization_config": settings})
    )
    with pytest.raises(InputError, match="quantised"):
        Labeler(llm, CLASSES, progress=False).label(["Late"])


def test_t5gemma_gets_a_message(llm):
    half = SIZES | {"vocab_size": 49152, "head_dim": 4}
    config = AutoConfig.for_model(
        "t5gemma", encoder=half, decoder=half, vocab_size=49152
    )
    AutoModelForSeq2SeqLM.from_config(config).save_pretrained(llm)
    with pytest.raises(InputError, match="t5gemma"):
        Labeler(llm, CLASSES, progress=False).label(["Late"])


def test_the_gpus_memory_is_released_after_labelling(llm, monkeypatch):
    def load(*arguments, real=local._load):
        models.append(weakref.ref(model := real(*arguments)))
        return model

    models, alive = [], []
    monkeypatch.setattr(local, "_load", load)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: alive.append(models[0]()))
    Labeler(llm, CLASSES, cache=False, progress=False).label(["Late"])
    assert alive == [None]
