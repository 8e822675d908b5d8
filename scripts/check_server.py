"""Label a dozen tickets through a real OpenAI-compatible server on 127.0.0.1.

python scripts/check_server.py              # needs transformers[serving]
python scripts/check_server.py MODEL.gguf   # needs llama.cpp's llama-server
"""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from importlib.resources import files
from pathlib import Path

import pandas as pd

from lg_cotrain import Labeler
from lg_cotrain.llm.endpoint import Endpoint
from lg_cotrain.llm.pilot import pilot
from lg_cotrain.llm.prompts import draw_shots

HOST = "127.0.0.1"


def is_up(port: int) -> bool:
    with suppress(OSError):
        connection = HTTPConnection(HOST, port, timeout=5)
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@contextmanager
def serving(model: str):
    """Start a server for `model` on a free port, and yield its base URL."""
    with socket.create_server((HOST, 0)) as spare:
        port = spare.getsockname()[1]
    if model.endswith(".gguf"):
        command = ["llama-server", "--model", model, "--ctx-size", "4096"]
    else:
        command = [Path(sys.executable).with_name("transformers"), "serve", model]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*command, "--host", HOST, "--port", str(port)], stdout=log, stderr=log
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 600
            while not is_up(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"The server did not start:\n{log.read()[-2000:]}")
                time.sleep(1)
            yield f"http://{HOST}:{port}/v1"
        finally:
            server.terminate()


def main(model: str = "HuggingFaceTB/SmolLM2-360M-Instruct") -> None:
    tickets = pd.read_csv(files("lg_cotrain") / "assets" / "tickets.csv")
    dozen = tickets.groupby("label").head(3)
    rest = tickets.drop(dozen.index)
    with tempfile.TemporaryDirectory() as cache:
        with serving(model) as url:
            labeler = Labeler(
                Endpoint(model, url, concurrency=2, timeout=300),
                sorted(set(tickets["label"])),
                shots=draw_shots(rest["text"], rest["label"], per_class=1),
                cache=cache,
                progress=False,
            )
            print(pilot(labeler, dozen["text"], dozen["label"], []))
        table = labeler.label(dozen["text"])  # the server is gone: all from the cache
    table.insert(0, "given", dozen["label"].to_numpy())
    print(table.to_string(float_format="{:.2f}".format, max_colwidth=40))


if __name__ == "__main__":
    main(*sys.argv[1:])
