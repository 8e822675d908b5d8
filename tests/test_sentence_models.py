"""A sentence-transformers model's own pooling, prompt, dense layer and length."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer, pipeline

from lg_cotrain import TextClassifier
from lg_cotrain.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:The model reads long texts")
TEXTS = ["Charged twice", "The parcel is lost", "Wrong invoice", "Late again"]
LABELS = ["billing", "delivery"] * 2
LENGTH = 12


def sentence_model(folder, encoder, mode, activation):
    """A folder laid out as sentence-transformers saves one, and its dense layer."""
    shutil.copytree(encoder, folder)
    torch.manual_seed(0)
    model, dense = AutoModel.from_pretrained(folder), torch.nn.Linear(24, 16)
    for parameter in model.encoder.layer[-1].output.LayerNorm.parameters():
        parameter.data += 0.3 * torch.randn(24)
    model.save_pretrained(folder)
    steps = {"": "Transformer", "1_Pooling": "Pooling"}
    files = {
        "1_Pooling/config.json": {"pooling_mode": mode},
        "sentence_bert_config.json": {"max_seq_length": LENGTH},
        "config_sentence_transformers.json": {
            "prompts": {"topic": "topic: "},
            "default_prompt_name": "topic",
        },
    }
    if activation:
        steps["2_Dense"] = "Dense"
        files["2_Dense/config.json"] = {
            "in_features": 24,
            "out_features": 16,
            "activation_function": f"torch.nn.modules.activation.{activation}",
        }
    files["modules.json"] = [
        {"path": path, "type": f"sentence_transformers.models.{kind}"}
        for path, kind in steps.items()
    ]
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    if activation:
        weights = {f"linear.{k}": v for k, v in dense.state_dict().items()}
        save_file(weights, folder / "2_Dense" / "model.safetensors")
    return dense


@pytest.mark.parametrize(
    ("mode", "activation"),
    [("cls", None), ("cls", "Tanh"), ("mean", "Tanh"), ("mean", "Identity")],
)
def test_in_training_after_saving_and_in_export(
    mode, activation, tiny_encoder, tmp_path
):
    dense = sentence_model(folder := tmp_path / "st", tiny_encoder, mode, activation)
    model = TextClassifier("supervised", encoder=folder, frozen=True, progress=False)
    backbone = model.fit(TEXTS, LABELS).model_.backbone

    tokens = AutoTokenizer.from_pretrained(folder)(
        "topic: Late again", return_tensors="pt"
    )
    states = AutoModel.from_pretrained(folder)(**tokens).last_hidden_state[0]
    expected = states[0] if mode == "cls" else states.mean(0)
    if activation:
        expected = getattr(torch.nn, activation)()(dense(expected))
    found = backbone.vectors([("Late again",)])[0]
    np.testing.assert_allclose(found, expected.detach(), atol=1e-5)
    assert backbone.max_length == LENGTH

    head = model.model_.networks[0].heads[0][-1]
    logits = np.log(model.predict_proba(TEXTS)) @ [1, -1]
    head.weight.data /= logits.std()  # so that the texts get different probabilities
    ours = model.predict_proba(TEXTS)
    model.save(tmp_path / "model")
    shutil.rmtree(folder)
    loaded = TextClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), ours, atol=1e-6)
    loaded.export(tmp_path / "stock")
    classify = pipeline("text-classification", str(tmp_path / "stock"), device="cpu")
    answers = classify(TEXTS, top_k=None, batch_size=4)
    billing = [a["score"] for both in answers for a in both if a["label"] == "billing"]
    np.testing.assert_allclose(billing, ours[:, 0], atol=0.01)
    assert np.ptp(ours[:, 0]) > 0.2


def test_a_pooling_that_no_stock_classifier_has_trains_but_is_not_exported(
    tiny_encoder, tmp_path
):
    sentence_model(tmp_path / "st", tiny_encoder, "max", None)
    model = TextClassifier("supervised", encoder=tmp_path / "st", progress=False)
    assert model.fit(TEXTS, LABELS).score(TEXTS, LABELS) == 1
    with pytest.raises(InputError, match="max pooling"):
        model.export(tmp_path / "stock")
