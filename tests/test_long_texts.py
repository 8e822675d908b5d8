"""A text whose deciding sentence comes last."""

import numpy as np
import pytest

from lg_cotrain import Labeler, TextClassifier
from lg_cotrain.data.samples import load_tickets
from lg_cotrain.methods.supervised import Supervised

ENDINGS = {"good": "I loved it, it was wonderful.", "bad": "I hated it, it was awful."}


def test_the_model_reads_to_the_end():
    rng, filler = np.random.default_rng(0), [t for (t,) in load_tickets().train.rows]
    labels = list(ENDINGS) * 20
    texts = [" ".join([*rng.choice(filler, 4), ENDINGS[k]]) for k in labels]
    method, found = Supervised().on(frozen=True, max_length=24), {}
    for windows in (1, 16):
        model = TextClassifier(method.on(windows=windows), progress=False)
        if windows == 1:
            with pytest.warns(UserWarning, match="too long to be read whole: 24"):
                model.fit(texts[:24], labels[:24])
        else:
            assert (
                "in several windows: 24."
                in model.fit(texts[:24], labels[:24]).notes_[0]
            )
        found[windows] = model.score(texts[24:], labels[24:])
    assert found[16] > 0.75 > found[1]
    with pytest.warns(UserWarning, match="too long to be read whole: 1"):
        assert model.predict(["word " * 1_000_000])[0] in ENDINGS


def test_the_llm_sees_both_ends_and_is_asked_again_only_about_cut_texts(tmp_path):
    asked = []

    def llm(prompt):
        asked.append(prompt)
        return "good" if "wonderful" in prompt else "bad"

    llm.cache_key = "reader"
    texts = ["Start. " + "Then more. " * 200 + ENDINGS["good"], "Awful. " * 60]
    labeler = Labeler(
        llm, ENDINGS.keys(), both_ends=False, cache=tmp_path, progress=False
    )
    assert labeler.label(texts)["label"].tolist() == ["bad", "bad"]
    for _ in range(2):
        table = labeler.set_params(both_ends=True).label(texts)
        assert table["label"].tolist() == ["good", "bad"] and len(asked) == 3
    assert "Start." in asked[2] and len(asked[2]) < 1300
    assert table.attrs["notes"] == [
        "Long texts of which the LLM is shown only the two ends: 1."
    ]


def test_a_local_llm_sees_both_ends():
    text = "Start. " + "Then more. " * 9000 + ENDINGS["good"]
    prompt = Labeler("google/flan-t5-small", ENDINGS.keys()).preview(text)
    assert "Start." in prompt and ENDINGS["good"] in prompt and len(prompt) < 1500
