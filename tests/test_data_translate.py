"""The translation cache, and the Marian architecture of the default models."""

import sqlite3
from contextlib import closing

import pytest
import torch
from transformers import AutoTokenizer, MarianConfig, MarianMTModel

from lg_cotrain.data import translate
from lg_cotrain.data.translate import GERMAN, RUSSIAN, BackTranslation
from lg_cotrain.errors import InputError

ROWS = [("One. Two.",), ("Three.",), ("Two. Four. Five.",)]
SHOUTED = [((text.upper(),),) for (text,) in ROWS]


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """Stand in for the models: shout on the way out, and record what is sent."""
    monkeypatch.setenv("LG_COTRAIN_CACHE", str(tmp_path))
    asked = []

    def shout(texts):
        asked.extend(texts)
        return [text.upper() for text in texts]

    monkeypatch.setattr(
        translate,
        "translator",
        lambda name, *_: list if name.endswith("-en") else shout,
    )
    return asked


def augmenter(route=GERMAN):
    return BackTranslation((route,), batch_size=2, progress=False)


def test_an_interrupted_job_resumes_and_asks_for_nothing_twice(asked, monkeypatch):
    working = translate.translator

    def interrupted(*settings):
        def step(texts):
            if len(asked) == 4 and texts[0].istitle():
                raise KeyboardInterrupt
            return working(*settings)(texts)

        return step

    monkeypatch.setattr(translate, "translator", interrupted)
    with pytest.raises(KeyboardInterrupt):
        augmenter().views(ROWS)
    monkeypatch.setattr(translate, "translator", working)
    assert augmenter().views(ROWS) == SHOUTED
    assert sorted(asked) == ["Five.", "Four.", "One.", "Three.", "Two."]


def test_cached_rows_load_no_model_in_any_order(asked, monkeypatch, capfd):
    augmenter().views(ROWS)
    monkeypatch.setattr(translate, "translator", lambda *_: pytest.fail("loaded"))
    assert augmenter().views(ROWS[::-1]) == SHOUTED[::-1]
    assert capfd.readouterr() == ("", "")


def test_another_route_misses_the_cache(asked):
    augmenter(GERMAN).views(ROWS)
    augmenter(RUSSIAN).views(ROWS)
    assert len(asked) == 10


def test_a_later_cache_format_is_refused(asked, tmp_path):
    augmenter().views(ROWS)
    with closing(sqlite3.connect(next(tmp_path.rglob("*.sqlite")))) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="version 2"):
        augmenter().views(ROWS)


def test_a_marian_model_that_never_stops_gives_nothing(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    end, pad = tokenizer.eos_token_id, tokenizer.pad_token_id
    config = MarianConfig(
        vocab_size=len(tokenizer),
        d_model=16,
        encoder_layers=1,
        decoder_layers=1,
        pad_token_id=pad,
        decoder_start_token_id=pad,
        eos_token_id=end,
        forced_eos_token_id=end,  # as Opus-MT has it
    )
    model = MarianMTModel(config)
    with torch.no_grad():
        model.final_logits_bias[0, tokenizer.encode("late")[0]] = 100
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert translate.translator(str(tmp_path), "", "cpu")(["It is late."]) == [""]


def test_an_unwritable_cache_is_reported_before_any_work(asked, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LG_COTRAIN_CACHE", str(tmp_path / "file"))
    with pytest.raises(InputError, match="LG_COTRAIN_CACHE"):
        augmenter().views(ROWS)
    assert not asked
