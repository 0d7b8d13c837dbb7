"""Orders in two months with one planted cause of change, or none. Everything about a trial follows from its seed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

GLOSSARY = "margin: sum(profit) / sum(sales)"
KINDS = ("amount", "volume", "count", "rate", "mix", "flag")
_MEASURES = {
    "amount": "sales",
    "volume": "sales",
    "count": "rows",
    "rate": "margin",
    "mix": "margin",
    "flag": "returned",
}


@dataclass(frozen=True)
class Trial:
    orders: pa.Table
    measure: str
    cause: tuple[str, str]


def trial(seed, planted=True):
    """The cause is in a segment with 2% to 50% of the rows, and at least 80 of them a month.

    Its amounts or its rows are multiplied by 0.2 to 0.6, or by 1.7 to 3; or its margin or its rate of returns moves.
    Meanwhile all amounts, and all rows, each grow by -10% to 20%.
    """
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    rows, noise = int(random.choice([1_000, 4_000, 15_000])), random.choice([0.2, 0.6, 1.0])
    sizes = [random.integers(3, 9), *random.choice([2, 3, 5, 8, 20, 60], random.integers(2, 6))]
    shares = [random.dirichlet(np.full(size, random.choice([1, 5]))) for size in sizes]
    prices = [random.lognormal(0, 0.25, size) for size in sizes]
    margins = [random.normal(0, 0.02, size) for size in sizes]
    # Of two segments, either one rose or the other fell: with growth in the background, the data cannot tell which.
    fit = [
        (d, v)
        for d, each in enumerate(shares)
        for v, share in enumerate(each)
        if len(each) > 2 and max(0.02, 80 / rows) <= share <= 0.5
    ]
    if not fit:
        return trial(seed + 1_000_000 * len(KINDS), planted)
    dimension, value = fit[random.integers(len(fit))]
    factor = random.uniform(0.2, 0.6) if random.random() < 0.5 else random.uniform(1.7, 3)
    margins[dimension][value] -= 0.2 * (kind == "mix")
    months = []
    for late in (0, 1):
        effect = factor if late and planted else 1
        weights = [each.copy() for each in shares]
        weights[dimension][value] *= effect if kind in ("volume", "count", "mix") else 1
        count = random.poisson(rows * weights[dimension].sum() * random.uniform(0.9, 1.2) ** late)
        codes = [random.choice(len(each), count, p=each / each.sum()) for each in weights]
        hit = codes[dimension] == value
        sales = 50 * random.uniform(0.9, 1.2) ** late * random.lognormal(0, noise, count)
        sales *= np.prod([price[code] for price, code in zip(prices, codes, strict=True)], axis=0)
        sales[hit] *= effect if kind == "amount" else 1
        margin = random.normal(0.25, noise / 5, count) + sum(
            each[code] for each, code in zip(margins, codes, strict=True)
        )
        margin[hit] += 0.15 * np.log(effect) * (kind == "rate")
        returned = random.random(count) < np.where(hit & (kind == "flag"), 0.3 * effect, 0.3)
        days = np.datetime64("2024-03-01" if late else "2024-02-01") + random.integers(0, 31 if late else 29, count)
        columns = {f"group_{d}": np.char.add("v", code.astype(str)) for d, code in enumerate(codes)}
        figures = {"sales": sales, "profit": sales * margin} | ({"returned": returned} if kind == "flag" else {})
        months.append(pa.table({"date": days, **columns, **figures}))
    return Trial(pa.concat_tables(months), _MEASURES[kind], (f"group_{dimension}", f"v{value}"))
