"""The arguments of `zeus-nb lint` and `%zeus lint`, and what they mean."""

import json
import sys
from argparse import ArgumentParser, Namespace

from zeus_nb.core.json_values import JsonObject
from zeus_nb.errors import ConfigError, ZeusError
from zeus_nb.zeus.lint.inventory import take_inventory
from zeus_nb.zeus.lint.linter import FAIL_ON, MODES, LintSettings, read_document, run_checks
from zeus_nb.zeus.lint.report import LintReport, lint_policy, rule_schema
from zeus_nb.zeus.protocol.catalog import Catalog

_NO_CATALOG = "lint needs the path of a catalog's JSON file, or --policy or --schema."
_LAYER_FLAGS = {"hard": "hard_conflicts", "open-vs-locked": "open_vs_locked", "soft": "soft_nl"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", help="a catalog's JSON file")
    parser.add_argument("--json", action="store_true", help="give the report as JSON")
    parser.add_argument(
        "--fail-on", choices=FAIL_ON, help="fail on any hard finding, or at this severity of the report"
    )
    parser.add_argument("--mode", choices=MODES, default="assemble", help="a label for the report")
    for flag, switch in _LAYER_FLAGS.items():
        parser.add_argument(
            f"--no-{flag}", dest=switch, action="store_false", default=None, help=f"skip the {flag} checks"
        )
    parser.add_argument("--policy", action="store_true", help="show which parts of a catalog are open and which locked")
    parser.add_argument("--schema", action="store_true", help="show the JSON Schema of a structured rule")


def evaluate(args: Namespace, connected: Catalog | None = None) -> tuple[LintReport | JsonObject, bool]:
    """What to show, and whether `fail_on` is met. With no path, the `connected` catalog is linted."""
    if args.policy or args.schema:
        return lint_policy() if args.policy else rule_schema(), False
    if not (args.path or connected):
        raise ConfigError(_NO_CATALOG)
    document = read_document(args.path or connected)
    flags = {name: getattr(args, name) for name in ("mode", "fail_on", *_LAYER_FLAGS.values())}
    settings = LintSettings.resolve(document, **flags)
    report = run_checks(take_inventory(document), settings)
    return report.to_dict() if args.json else report, report.fails(settings.fail_on)


def run(args: Namespace) -> int:
    """Print the report. The exit code is 1 if `fail_on` is met or the file is unusable, and 2 for bad usage."""
    try:
        shown, failed = evaluate(args)
    except ZeusError as error:
        print(error, file=sys.stderr)
        return 1 if args.path else 2
    print(json.dumps(shown, indent=2) if isinstance(shown, dict) else shown)
    return int(failed)
