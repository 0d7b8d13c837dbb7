"""Times the figure check on a small and on a long result: python -m tests.agent.figures.timing"""

import statistics
import time
import timeit
from functools import partial

import numpy as np
import pyarrow as pa

from zeus_nb.agent.figures.figures import check_figures
from zeus_nb.core.table import Table


def result(rows):
    rng = np.random.default_rng(0)
    columns = {"item": [f"item{n}" for n in range(rows)], "units": rng.integers(0, 50_000, rows)}
    return Table(pa.table(columns | {name: rng.normal(100, 30, rows) for name in ("price", "cost", "weight")}))


if __name__ == "__main__":
    for rows, repeats in ((16, 200), (1_000_000, 5)):
        table = result(rows)
        first = table.data.slice(0, 1).to_pylist()[0]
        true = f"Of {rows:,} items, item0 sold {first['units']:,} units at {first['price']:.2f}."
        for kind, text in (("true", true), ("wrong", "Of 171 items, item0 sold 4,321 units at 98.76.")):
            timer = timeit.Timer(partial(check_figures, text, [table]), timer=time.process_time)
            seconds = statistics.median(timer.repeat(repeats, number=1))
            print(f"{rows:>9,} rows, three {kind} figures: {seconds * 1000:.2f} ms")
