"""Measures the figure check on prose: python -m tests.agent.figures.measure FILE.jsonl [--digits] [--mistakes]

A line has `question`, `results` (each with `name`, `sql`, `columns`, `types` and `rows`), a true `text`, and `altered`
copies, each with its `kind`, its `text`, and the false `figure` that begins at `start`. With --digits, every number
of a true text is also altered here, by one digit. A copy is caught only if its false figure is marked.
"""

import json
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pyarrow as pa

from zeus_nb.agent.figures.figures import check_figures
from zeus_nb.core.table import Table


@dataclass
class Tally:
    tried: Counter = field(default_factory=Counter)
    marked: Counter = field(default_factory=Counter)
    mistakes: list = field(default_factory=list)
    seconds: list = field(default_factory=list)

    def add(self, kinds, marked):
        self.tried.update(kinds)
        self.marked.update(kinds * marked)


def read_table(result):
    columns = [[row[n] for row in result["rows"]] for n in range(len(result["columns"]))]
    for n, kind in enumerate(result["types"]):
        if kind.startswith(("DATE", "TIMESTAMP")):
            columns[n] = [cell and date.fromisoformat(cell[:10]) for cell in columns[n]]
    return Table(pa.table(columns, names=result["columns"]), query=result["sql"])


def with_other_digit(text, figure, rng):
    """A copy with one digit of a figure changed, or None for a year or a figure in words."""
    written = text[figure.start : figure.end]
    places = [n for n in range(figure.start, figure.start + len(written.rstrip("0,") or "0")) if text[n].isdigit()]
    if not places or "period" in (figure.origin or ""):
        return None
    place = rng.choice(places)
    digit = rng.choice([digit for digit in "123456789" if digit != text[place]])
    changed = text[:place] + digit + text[place + 1 :]
    return {
        "kind": "one digit, by script",
        "text": changed,
        "start": figure.start,
        "figure": changed[figure.start : figure.end],
    }


def measure(cases, by_script):
    tally, rng = Tally(), random.Random(1)
    for case in cases:
        tables, text = {result["name"]: read_table(result) for result in case["results"]}, case["text"]
        began = time.process_time()
        checked = check_figures(text, tables, question=case["question"])
        tally.seconds.append(time.process_time() - began)
        # Years that pass are left out, since they would flatter the rate.
        for figure in (figure for figure in checked.figures if "period" not in (figure.origin or "")):
            tally.add(["true figures"], figure.origin is None)
            if figure.origin is None:
                tally.mistakes.append(f"marked: {in_context(text, figure.start, figure.end)}")
        tally.add(["true texts"], bool(checked.unverified))
        tally.add(["true texts, with a caution"], bool(checked.cautions))
        scripted = [with_other_digit(text, figure, rng) for figure in checked.figures]
        for copy in [*case["altered"], *filter(None, scripted if by_script else ())]:
            start, end = copy["start"], copy["start"] + len(copy["figure"])
            figures = check_figures(copy["text"], tables, question=case["question"]).figures
            origins = [figure.origin for figure in figures if figure.start < end and start < figure.end]
            tally.add([copy["kind"], *(["altered"] if copy in case["altered"] else [])], None in origins)
            if None not in origins:
                tally.mistakes.append(f"missed ({copy['kind']}): {in_context(copy['text'], start, end)} <- {origins}")
    return tally


def in_context(text, start, end):
    return f"{text[max(start - 70, 0) : start]}«{text[start:end]}»{text[end : end + 40]}".replace("\n", " ")


if __name__ == "__main__":
    tally = measure(map(json.loads, Path(sys.argv[1]).read_text().splitlines()), "--digits" in sys.argv)
    if "--mistakes" in sys.argv:
        print(*sorted(tally.mistakes), sep="\n")
    for kind, tried in sorted(tally.tried.items()):
        print(f"{kind:28}{tally.marked[kind]:4} of {tried:4} marked ({tally.marked[kind] / tried:.1%})")
    times = sorted(tally.seconds)
    print(f"A true text takes {times[len(times) // 2] * 1000:.1f} ms at the median, {times[-1] * 1000:.0f} ms at most.")
