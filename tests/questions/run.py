"""Puts a question set to the built-in planner or to a model, and reports right, wrong and declined.

A model's key, if it needs one, is read from ZEUS_NB_TEST_API_KEY.
"""

import argparse
import itertools
import json
import os
import time
from pathlib import Path

import zeus_nb as zn
from tests.questions import report, sets
from tests.questions.askers import Attempt, Baseline, ask
from tests.questions.score import holds


def main(argv=None):
    parser = _parser()
    options = parser.parse_args(argv)
    if options.compare:
        if missing := [str(path) for path in options.compare if not path.exists()]:
            parser.error(f"no such file: {', '.join(missing)}")
        print(report.comparison(*(_latest(path).values() for path in options.compare)))
        return
    if options.baseline and not (options.model and options.base_url):
        parser.error("--baseline needs --model and --base-url")
    questions = sets.load(options.folder, options.db, options.sample, options.seed) if options.folder else []
    if not questions:
        parser.error("no questions: give a folder with a questions.jsonl, and only --db names that it has")
    print(report.summary(_run(questions, options)))


def _parser():
    parser = argparse.ArgumentParser(prog="python -m tests.questions.run", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--model", help="without it, the built-in planner answers")
    parser.add_argument("--base-url")
    parser.add_argument("--baseline", action="store_true", help="ask the model once for SQL, and not through z.ask")
    parser.add_argument("--db", nargs="+", action="extend", default=[], help="only these databases")
    parser.add_argument("--sample", type=int, metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a line for each result; questions that it has are not asked again")
    parser.add_argument("--compare", nargs=2, type=Path, metavar=("A", "B"), help="wins and losses of A against B")
    return parser


def _run(questions, options):
    results = _latest(options.out) if options.out else {}
    waiting = [question for question in questions if results.get(question.id, {}).get("verdict") in (None, "error")]
    asker = Baseline(options.model, options.base_url) if options.baseline else ask
    for db, group in itertools.groupby(waiting, lambda question: question.db):
        with zn.connect(sets.database(options.folder, db), model=_model(options), replay=False) as z:
            for question in group:
                result = results[question.id] = _result(asker, z, question)
                if options.model:
                    print(f"{question.id} {result['verdict']} {result['seconds']:.0f} s", flush=True)
                if options.out:
                    with options.out.open("a", encoding="utf-8") as file:
                        print(json.dumps(result), file=file)
    return [results[question.id] for question in questions]


def _model(options):
    if not options.base_url:
        return options.model
    return zn.Model(options.model, base_url=options.base_url, api_key=os.environ.get("ZEUS_NB_TEST_API_KEY"))


def _latest(path):
    return {result["id"]: result for result in sets.read_lines(path)}


def _result(asker, z, question):
    started = time.perf_counter()
    try:
        attempt = asker(z, f"{question.text}\n{question.instructions}".strip())
        verdict = _verdict(attempt, question)
    except zn.ZeusError as error:
        attempt, verdict = Attempt(df=None, text=str(error)), "error"
    return {
        "id": question.id,
        "kind": question.kind,
        "question": question.text,
        "verdict": verdict,
        "text": attempt.text,
        "code": attempt.code,
        "input_tokens": attempt.input_tokens,
        "output_tokens": attempt.output_tokens,
        "seconds": round(time.perf_counter() - started, 4),
    }


def _verdict(attempt, question):
    if attempt.df is None:
        return "declined"
    return "right" if any(holds(attempt.df, rows) for rows in question.answers) else "wrong"


if __name__ == "__main__":
    main()
