"""Times cards, charts and the grid: `python -m tests.benchmarks.display`. Each figure is the median of five runs."""

import json
import statistics
import time
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

import zeus_nb as zn
from zeus_nb.core.outputs import ChartSpec, Output
from zeus_nb.core.table import Table
from zeus_nb.display import answer_outputs
from zeus_nb.display.charts import chart_bundle
from zeus_nb.display.charts.choose import choose_chart

ROWS = 1_000_000
QUESTIONS = ["Which 5 airlines have the highest average departure delay?", "number of flights by dest"]
CHARTS = [
    ChartSpec(kind="line", x="at", y=("sales",), color="kind"),
    ChartSpec(kind="scatter", x="quantity", y=("sales",), color="kind"),
    ChartSpec(kind="hist", x="sales"),
    ChartSpec(kind="box", x="kind", y=("sales",)),
    ChartSpec(kind="bar", x="city", y=("sales",)),
]
GRID_STEPS = {
    "next page": [{"page": 1}],
    "last page": [{"page": ROWS // 50 - 1}],
    "sort": [{"sort": "sales"}],
    "last page, sorted": [{"sort": "sales"}, {"page": ROWS // 50 - 1}],
    "filter": [{"filters": {"sales": ">100"}}],
    "search": [{"search": "city 42"}],
}


def report(name, work, prepare=tuple):
    """`work` is timed, and is given what `prepare` returns."""
    runs = []
    for _ in range(5):
        given, clock, processor = prepare(), time.perf_counter(), time.process_time()
        made = work(*given)
        runs.append((time.perf_counter() - clock, time.process_time() - processor))
    clock, processor = (1000 * statistics.median(times) for times in zip(*runs, strict=True))
    size = f", {len(json.dumps(made)) / 1000:.0f} kB" if isinstance(made, dict | list) else ""
    print(f"{name}: {clock:.0f} ms ({processor:.0f} ms of processor time){size}")


def changed(grid, *steps):
    """The grid, once it has the page and the count after each step."""
    for traits in ({}, *steps):
        for name, value in traits.items():
            setattr(grid, name, value)
        while "waiting" in grid._view or grid._view["total"] is None:
            time.sleep(0.001)
    return grid


def main():
    demo = zn.connect("demo", replay=False)
    for question in QUESTIONS:
        report(f"card of {question!r}", partial(answer_outputs, demo.ask(question).result))
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "id": np.arange(ROWS),
            "at": pd.date_range("2020", periods=ROWS, freq="min"),
            "city": random.choice([f"City {n}" for n in range(500)], ROWS),
            "kind": random.choice(list("abc"), ROWS),
            "sales": random.gamma(2, 50, ROWS),
            "quantity": random.integers(1, 20, ROWS),
        }
    )
    for spec in CHARTS:
        output = Output(table=Table(pa.table(rows)), asked=spec)
        report(f"{spec.kind} chart", lambda output=output: chart_bundle(choose_chart(output)))
    z = zn.connect({"rows": rows})
    report("grid, open", lambda: changed(z.explore()))
    for name, (*before, step) in GRID_STEPS.items():
        report(f"grid, {name}", changed, lambda before=before, step=step: (changed(z.explore(), *before), step))


if __name__ == "__main__":
    main()
