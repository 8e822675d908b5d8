"""Run notebooks in a real kernel, and save their outputs.

python scripts/refresh_outputs.py nbs/lessons nbs/api/io/tables.ipynb

An output must be the same on every machine, so one that shows a path is an error.
Standard error, with its progress bars, is dropped, and so is what hidden cells print.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import KernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

LARGEST = 250_000  # bytes of output in one notebook
PATHS = re.compile(
    "|".join(
        re.escape(f"{p}{os.sep}")
        for p in (tempfile.gettempdir(), Path.home(), Path.cwd())
    )
    + "| at 0x"
)


def refresh(path: Path, kernel: KernelManager) -> str | None:
    """Rewrite the notebook's outputs, or say why not."""
    notebook = nbformat.read(path, 4)
    metadata = notebook.metadata.copy()
    start = f"%reset -f\nimport os\nos.chdir({str(path.parent.resolve())!r})\ndel os"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(start))
    client = NotebookClient(
        notebook, km=kernel, record_timing=False, coalesce_streams=True
    )
    try:
        client.execute()
    except CellExecutionError as error:
        return str(error)[-3000:]
    finally:
        client.kc.stop_channels()
    notebook.metadata, notebook.cells = metadata, notebook.cells[1:]
    shown = ""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            hidden = re.search(r"^#\| hide$", cell.source, re.MULTILINE)
            cell.outputs = [
                o for o in cell.outputs if not hidden and o.get("name") != "stderr"
            ]
            shown += str(cell.outputs)
    if found := PATHS.search(shown):
        return f"An output shows {shown[found.start() :][:80]!r}."
    if len(shown) > LARGEST:
        return f"Its outputs take {len(shown):,} bytes. Draw smaller pictures."
    nbformat.write(notebook, path)
    return None


def main(places: list[Path]) -> None:
    paths = [
        p
        for at in places
        for p in (sorted(at.rglob("*.ipynb")) if at.is_dir() else [at])
    ]
    failed, kernel = [], KernelManager(kernel_name="python3")
    kernel.start_kernel()  # one for all, so that torch is imported once
    try:
        for path in paths:
            problem = refresh(path, kernel)
            print(f"{path}: {problem or 'ok'}", flush=True)
            failed += [str(path)] if problem else []
    finally:
        kernel.shutdown_kernel(now=True)
    sys.exit(f"Not refreshed: {' '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
