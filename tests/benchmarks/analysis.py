"""The processor time of `profile` and `why` on a million rows, and how often `why` finds a planted cause.

python -m tests.benchmarks.analysis [TRIALS]
"""

import sys
import time

import numpy as np
import pyarrow as pa

import zeus_nb as zn
from tests.support.planted import GLOSSARY, trial

ROWS = 1_000_000
# The ranking was tuned on lower seeds.
FIRST_SEED = 5_000


def wide_table():
    """An id, 6 floats, 4 integers, 6 categories, nearly unique text and 2 dates."""
    random = np.random.default_rng(0)

    def text(values):
        return pa.array([f"value {n}" for n in range(values)]).take(random.integers(0, values, ROWS))

    columns = {"id": np.arange(ROWS), "user": text(ROWS)}
    columns |= {f"amount_{n}": random.lognormal(3, 1, ROWS) for n in range(6)}
    columns |= {f"units_{n}": random.integers(0, 10 ** (n + 1), ROWS) for n in range(4)}
    columns |= {f"kind_{values}": text(values) for values in (3, 5, 12, 50, 200, 1_000)}
    for name in ("date", "ship_date"):
        columns[name] = pa.array(random.integers(18_262, 18_993, ROWS, dtype=np.int32)).cast(pa.date32())
    return pa.table(columns)


def seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def print_rates(trials, planted):
    first = stands_out = 0
    for seed in range(FIRST_SEED, FIRST_SEED + trials):
        one = trial(seed, planted)
        with zn.connect({"orders": one.orders}, glossary=GLOSSARY) as z:
            best = z.why(one.measure).df.iloc[0]
        first += (best.dimension, best.value) == one.cause
        stands_out += bool(best.stands_out)
    found = f"a cause: named first in {first}," if planted else "no cause:"
    print(f"{trials} trials with {found} a segment stands out in {stands_out}")


if __name__ == "__main__":
    with zn.connect({"events": wide_table()}) as z:
        print(f"read and schema: {seconds(lambda: z.schema):.2f} s")
        for name, work in {"profile": z.profile, "why": lambda: z.why("amount_0").df}.items():
            first, *later = (seconds(work) for _ in range(4))
            print(f"{name}: {first:.2f} s with its imports, then {np.median(later):.2f} s")
    if trials := int(sys.argv[1]) if sys.argv[1:] else 0:
        print_rates(trials, planted=True)
        print_rates(trials // 4, planted=False)
