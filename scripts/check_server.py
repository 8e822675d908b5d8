"""Label a dozen tickets through a real OpenAI-compatible server on 127.0.0.1.

python scripts/check_server.py transformers [MODEL]   # needs transformers[serving]
python scripts/check_server.py ollama [MODEL]         # imports MODEL's safetensors
python scripts/check_server.py llama.cpp MODEL.gguf   # needs llama-server

Ollama and llama.cpp get a small context window, and then a prompt that is too long for
it. The check fails if that prompt gets a label, or if a prompt that fits gets none.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from importlib.resources import files
from pathlib import Path

import pandas as pd
from huggingface_hub import snapshot_download
from sklearn.base import clone

from lg_cotrain import Labeler
from lg_cotrain.llm.endpoint import Endpoint
from lg_cotrain.llm.pilot import pilot
from lg_cotrain.llm.prompts import draw_shots

HOST, WINDOW = "127.0.0.1", 512


def is_up(port: int, path: str) -> bool:
    with suppress(OSError):
        connection = HTTPConnection(HOST, port, timeout=5)
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False


def import_into_ollama(model: str, folder: Path, environment: dict[str, str]) -> None:
    wanted = ["*.json", "*.safetensors"]
    snapshot_download(model, allow_patterns=wanted, local_dir=folder / "weights")
    (folder / "Modelfile").write_text("FROM weights\n")
    command = ["ollama", "create", "checked"]
    subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True
    )


@contextmanager
def serving(kind: str, model: str, folder: Path) -> Iterator[Endpoint]:
    """Start a server for `model` on a free port."""
    with socket.create_server((HOST, 0)) as spare:
        port = spare.getsockname()[1]
    address = ["--host", HOST, "--port", str(port)]
    command = {
        "transformers": [
            Path(sys.executable).with_name("transformers"),
            "serve",
            model,
            "--dtype=float32",  # bfloat16 is very slow on most CPUs
            *address,
        ],
        "llama.cpp": [
            "llama-server",
            "--model",
            model,
            "--ctx-size",
            str(WINDOW),
            "--parallel",
            "1",
            *address,
        ],
        "ollama": ["ollama", "serve"],
    }[kind]
    environment = dict(os.environ)
    if kind == "ollama":
        environment |= {
            "HOME": str(folder),
            "OLLAMA_HOST": f"{HOST}:{port}",
            "OLLAMA_CONTEXT_LENGTH": str(WINDOW),
            "OLLAMA_NO_CLOUD": "1",
        }
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment) as server,
    ):
        try:
            deadline = time.monotonic() + 600
            while not is_up(port, "/" if kind == "ollama" else "/health"):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"The server did not start:\n{log.read()[-2000:]}")
                time.sleep(1)
            if kind == "ollama":
                import_into_ollama(model, folder, environment)
                model = "checked"
            yield Endpoint(
                model, f"http://{HOST}:{port}/v1", concurrency=2, timeout=300
            )
        finally:
            server.terminate()


def check_long_prompts(labeler: Labeler) -> bool:
    """Ask about a text that fits, one a little too long, and one far too long."""
    sentence = "I was charged twice for one order. "
    texts = [sentence * n for n in (20, WINDOW // 8, WINDOW // 2)]
    with warnings.catch_warnings(action="ignore"):
        table = labeler.set_params(max_text_tokens=100_000).label(texts)
    for text, status, answer in zip(
        texts, table["status"], table["answer"], strict=True
    ):
        print(f"{len(text):>6,} characters: {status}. {answer!r:.200}")
    failed = (table["status"] == "error").tolist()
    return failed == [False, True, True] and len(labeler.uncached(texts)) == 2


def main(kind: str, model: str = "HuggingFaceTB/SmolLM2-360M-Instruct") -> None:
    tickets = pd.read_csv(files("lg_cotrain") / "assets" / "tickets.csv")
    dozen = tickets.groupby("label").head(3)
    rest = tickets.drop(dozen.index)
    with tempfile.TemporaryDirectory() as folder:
        with serving(kind, model, Path(folder)) as llm:
            labeler = Labeler(
                llm,
                sorted(set(tickets["label"])),
                shots=draw_shots(rest["text"], rest["label"], per_class=1),
                cache=folder,
                progress=False,
            )
            print(pilot(labeler, dozen["text"], dozen["label"], []))
            passed = kind == "transformers" or check_long_prompts(clone(labeler))
        # The server is gone, so these answers come from the cache.
        table = labeler.set_params(max_requests=0).label(dozen["text"])
    table.insert(0, "given", dozen["label"].to_numpy())
    print(table.to_string(float_format="{:.2f}".format, max_colwidth=40))
    sys.exit(None if passed else "A prompt got the wrong status.")


if __name__ == "__main__":
    if sys.argv[1:2] not in (["transformers"], ["ollama"], ["llama.cpp"]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
