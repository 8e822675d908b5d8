"""A full cache serves a job that has no LLM."""

import os
import subprocess
import sys

from lg_cotrain.llm.labeler import Labeler

TEXTS = ["Wonderful service, I love it!", "Awful. It broke at once."]


def test_cached_labels_need_no_model_no_torch_and_no_writing(tmp_path):
    arguments = ("google/flan-t5-small", ["negative", "positive"])
    cache = tmp_path / "labels"
    table = Labeler(*arguments, cache=cache, progress=False).label(TEXTS)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    program = f"""
import sys
from lg_cotrain import Labeler
print(Labeler(*{arguments}, cache={str(cache)!r}).label({TEXTS}).to_json())
assert not {{"torch", "transformers", "openai"}} & set(sys.modules)
"""
    no_models = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    job = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | no_models,
        capture_output=True,
        text=True,
    )
    assert (job.stdout.strip(), job.stderr) == (table.to_json(), "")
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
