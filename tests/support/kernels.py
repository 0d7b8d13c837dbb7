"""Cells run in a real kernel, as nbconvert and papermill run them: with nobody at the keyboard."""

import nbformat
from nbclient import NotebookClient


def notebook_of(*cells):
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])


def run_notebook(notebook, **options):
    return NotebookClient(notebook, timeout=150, kernel_name="python3", **options).execute()


def plain(cell):
    """What a cell shows as text."""
    return "\n".join(
        output.get("text") or output.get("data", {}).get("text/plain") or "\n".join(output.get("traceback", ()))
        for output in cell.outputs
    )
