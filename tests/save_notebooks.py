"""Runs each example notebook and saves it with its outputs: `python -m tests.save_notebooks [NAME...]`."""

import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import nbformat

from tests.support.kernels import run_notebook

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"

if __name__ == "__main__":
    for path in [NOTEBOOKS / f"{name}.ipynb" for name in sys.argv[1:]] or sorted(NOTEBOOKS.glob("*.ipynb")):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            os.environ["ZEUS_NB_HOME"] = folder
            notebook = nbformat.read(path, as_version=4)
            nbformat.write(run_notebook(notebook, record_timing=False, store_widget_state=False), path)
