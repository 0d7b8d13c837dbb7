"""What makes two askings the same question, and the plan that a good answer leaves."""

import re
from datetime import date, timedelta
from itertools import groupby

from zeus_nb.agent.prompt import RELATIVE_TIME
from zeus_nb.agent.result import Result
from zeus_nb.agent.setting import Setting
from zeus_nb.agent.tools import Toolbox
from zeus_nb.agent.turn import Finish, Turn
from zeus_nb.protocol.jsonish import compact_json
from zeus_nb.store.plans import Plan, PlanFile, Step, digest_of

SCHEMA, ADVICE = "schema", "advice"

_KEPT_FIELDS = ("decomposition", "query_decomposition", "app_output")
_CLOCK = re.compile(r"\b(current_(date|timestamp|localtimestamp)|now\s*\(|today\s*\()", re.IGNORECASE)
_YEAR = re.compile(r"\b(19|20)\d\d")
# These often mean no date at all: "the current price".
_VAGUE_TIME = re.compile(r"now|recent(ly)?|current(ly)?|so far|to.date", re.IGNORECASE)
_NEAR_DAYS = 31


def plan_file(turn: Turn, setting: Setting, images: tuple[str, ...]) -> PlanFile:
    """Named after all that the model is told but the data, so that a change to any of it is a miss."""
    catalog = setting.catalog
    context = {
        "tables": sorted((table.name, [(c.name, c.type) for c in table.columns]) for table in turn.schema.tables),
        "catalog": catalog and (catalog.mode, catalog.prompt),
        "glossary": turn.glossary.lines(),
        "steering": (setting.steering.text, setting.steering.return_properties),
        "history": [past.fingerprint for past in turn.history],
        "variables": {name: type(value).__name__ for name, value in turn.variables.items()},
        "images": images,
        "cheap": setting.cheap,
        "first_result": turn.first_result,
    }
    return PlanFile(turn.question, context)


def turn_fingerprint(turn: Turn, result: Result) -> str:
    """A follow-up's calls may hold values read from this turn's results, so those are part of it."""
    calls = [(one.name, one.call.name, one.call.arguments, one.fingerprint) for one in turn.successes]
    return digest_of([turn.question.strip(), result.stop, calls])


def variable_fingerprints(turn: Turn) -> dict[str, str]:
    return {name: digest_of(value) for name, value in turn.variables.items()}


def schema_fingerprint(turn: Turn) -> str:
    return digest_of(turn.schema.tables)


def advice_fingerprint(turn: Turn) -> str:
    return digest_of(set(turn.advice))


def make_plan(turn: Turn, finish: Finish, result: Result, toolbox: Toolbox) -> Plan | None:
    """None unless the answer deserves to be given again."""
    if result.stop or result.unverified or turn.unmended:
        return None
    rounds = [
        [
            Step(tool=one.call.name, arguments=(one.chosen or one.call).arguments, fingerprint=one.fingerprint)
            for one in outcomes
        ]
        for _, outcomes in groupby(turn.successes, key=lambda one: one.round)
    ]
    rests_on = {name: outcome.fingerprint for name, outcome in toolbox.results.items() if not outcome.round}
    if turn.advice:
        rests_on[ADVICE] = advice_fingerprint(turn)
    if not toolbox.results:
        rests_on[SCHEMA] = schema_fingerprint(turn)
    return Plan(
        question=turn.question,
        model=result.author,
        made=date.today().isoformat(),
        that_day_only=_fixes_a_relative_date(
            turn, compact_json([step.arguments for steps in rounds for step in steps])
        ),
        rounds=rounds,
        result=finish.result,
        sentence=finish.text,
        warnings=list(finish.warnings),
        fields={name: finish.fields[name] for name in _KEPT_FIELDS if name in finish.fields},
        variables=variable_fingerprints(turn),
        rests_on=rests_on,
    )


def _fixes_a_relative_date(turn: Turn, calls: str) -> bool:
    asked = turn.subject
    relative = [found[0] for found in RELATIVE_TIME.finditer(asked)]
    if relative and _YEAR.search(calls):
        return True
    if any(not _VAGUE_TIME.fullmatch(phrase) for phrase in relative) and not _CLOCK.search(calls):
        return True
    # The question may be relative in words, or in a language, that we do not know.
    near = [(date.today() + timedelta(days)).isoformat() for days in range(-_NEAR_DAYS, _NEAR_DAYS + 1)]
    return any(day in calls and day[:4] not in asked for day in near)
