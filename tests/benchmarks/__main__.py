"""Times zeus_nb beside its peers, or with --scale at two sizes. It exits with 1 if a target is missed."""

import argparse
import os
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

from tests.benchmarks import databases, files, growth, local, measure, remote, waiting

BESIDE_PEERS = [
    *(local.first_query, local.big_result, local.tiny_query),
    *(remote.zeus_question, remote.one_find, remote.bytes_sent),
    *(databases.postgres_result, databases.postgres_question, databases.postgres_catalog),
    *(local.suggest, local.displayed_answer, local.first_in_a_process),
    *(files.first_answer, files.larger_than_memory),
]
WAITS = [waiting.ask_many, waiting.interrupt, waiting.command_line, databases.cluster_memory]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--scale", action="store_true", help="every other feature, at a usual size and ten times it")
    parser.add_argument("--only", action="append", metavar="NAME", help="run this one; it can be repeated")
    options = parser.parse_args()
    known = {name: (growth.HEADING, partial(growth.compare, name)) for name in growth.CASES if options.scale}
    known |= {each.__name__: (measure.HEADING, each) for each in (WAITS if options.scale else BESIDE_PEERS)}
    if unknown := set(options.only or ()) - set(known):
        parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(known)}")
    missed, printed = False, None
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _isolate(Path(folder))
        for heading, lines in map(known.get, options.only or known):
            if heading != printed:
                print(printed := heading)
            for line in lines():
                print(line, flush=True)
                missed |= line.missed
    return int(missed)


def _isolate(folder):
    """This process and its children use none of the developer's settings or stores, and call nobody."""
    for name in [name for name in os.environ if name.startswith("ZEUS_")]:
        del os.environ[name]
    # Every library is timed with its bytecode compiled, however it was installed.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(
        PYTHONPATH=os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")])),
        ZEUS_NB_HOME=str(folder / "home"),
        ZEUS_CLIENT_CONFIG_DIR=str(folder / "config"),
        IPYTHONDIR=str(folder / "ipython"),
        # JupySQL's telemetry and version check.
        PLOOMBER_STATS_ENABLED="false",
        PLOOMBER_VERSION_CHECK_DISABLED="true",
    )


sys.exit(main())
