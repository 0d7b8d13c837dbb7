"""An IPython shell that formats its outputs as a kernel would, and keeps them.

Run as a module with some cells, it is a new kernel: it prints the time that they take, and their last output.
"""

import json
import sys

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from tests.benchmarks import data
from tests.benchmarks.measure import milliseconds

_shown = []


class _Results(DisplayHook):
    def write_output_prompt(self):
        pass

    def write_format_data(self, format_dict, md_dict=None):
        _shown.append(format_dict)


class _Displays(DisplayPublisher):
    def publish(self, data, *arguments, **options):
        _shown.append(data)


class Shell:
    def __init__(self, **variables):
        config = Config({"HistoryManager": {"enabled": False}})
        self._ipython = InteractiveShell.instance(
            config=config, displayhook_class=_Results, display_pub_class=_Displays
        )
        self.variables = self._ipython.user_ns
        self.variables.update(variables)

    def run(self, cell):
        """Gives the HTML and the still charts that the cell shows."""
        _shown.clear()
        self._ipython.run_cell(cell).raise_error()
        return "".join(bundle.get(kind, "") for bundle in _shown for kind in ("text/html", "image/svg+xml"))

    def magic(self, name, line, body):
        """A cell magic's value, without the time that IPython takes to read a cell and pandas to draw a table."""
        return self._ipython.run_cell_magic(name, line, body)


if __name__ == "__main__":
    shell = Shell(orders=data.orders(1_000))
    html = []
    print(json.dumps([milliseconds(lambda: html.extend(map(shell.run, sys.argv[1:]))), html[-1]]))
