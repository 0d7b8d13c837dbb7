import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from tests.support.shop import honest


@pytest.fixture
def shell(shop, monkeypatch):
    """A real IPython shell with the extension loaded and a DataFrame named `orders`. Cell errors are raised."""
    monkeypatch.setattr("zeus_nb.client.connect._clients", [])
    ipython = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    ipython.user_ns["orders"] = shop

    def run(cell, cell_id=None):
        outcome = ipython.run_cell(cell, cell_id=cell_id)
        outcome.raise_error()
        return outcome.result

    ipython.run = run
    run("%load_ext zeus_nb")
    yield ipython
    ipython.restore_sys_module_state()
    InteractiveShell.clear_instance()


@pytest.fixture
def connected(shell, llm):
    llm.script(honest())
    shell.run(f"%zeus model scripted --base-url {llm.url}\n%zeus connect orders")
    return shell
