"""Writes true and altered sentences about results from the demo data, and measures the figure check on them.

    python -m tests.agent.figures.sentences [SEED] [SENTENCES]

An altered figure that happens to equal another cell counts as a miss: nothing is left out for being hard.
"""

import asyncio
import random
import sys
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, timedelta

from zeus_nb.agent.figures.figures import check_figures
from zeus_nb.sources.files.source import FileSource
from zeus_nb.sql import Engine, Limits

BY_AIRLINE = "from flights join airlines using (carrier) group by 1"
DAY = "make_date(year, month, day)"

# Each query gives a label, and then measures whose names say how they are written about.
QUERIES = [
    "select 'New York' as label, count(*) as flights from flights",
    "select 'New York' as label, avg(dep_delay) as delay, sum(distance) as miles from flights",
    "select origin, count(*) as flights, avg(dep_delay) as delay from flights group by 1",
    "select origin, avg((dep_time is null)::int) as share, sum(distance) as miles from flights group by 1",
    f"select name, avg(dep_delay) as delay {BY_AIRLINE} order by 2 desc limit 5",
    f"select name, avg(arr_delay) as delay {BY_AIRLINE} order by 2 limit 4",
    f"select name, sum(distance) as miles, count(*) as flights {BY_AIRLINE} order by 2 desc",
    "select carrier, count(*) as flights, avg(arr_delay) as delay from flights group by 1",
    "select carrier, 100 * count(*) / sum(count(*)) over () as percent from flights group by 1 order by 2 desc limit 6",
    f"select monthname({DAY}), count(*) as flights, avg((dep_delay > 15)::int) as share from flights group by 1",
    "select model, count(*) as planes from planes group by 1 order by 2 desc limit 8",
    "select manufacturer, count(distinct model) as models from planes group by 1 order by 2 desc, 1 limit 5",
    "select origin, count(distinct carrier) as airlines from flights group by 1",
    "select tailnum, year as built from planes order by year, tailnum limit 3",
    "select tailnum, count(*) as flights from flights where tailnum is not null group by 1 order by 2 desc limit 10",
    "select name, alt as feet from airports order by alt, name limit 5",
    f"select origin, arg_max({DAY}, dep_delay) as day, max(dep_delay) as delay from flights group by 1",
    f"select {DAY}, count(*) as flights from flights group by 1 order by 2 desc, 1 limit 1",
    # From 105 to 336,776 rows.
    "select dest, count(*) as flights, sum(distance) as miles from flights group by 1 order by 2 desc",
    f"select {DAY}, avg(dep_delay) as delay from flights group by 1 order by 2 desc",
    "select name, alt as feet from airports order by alt desc, name",
    "select tailnum, sum(distance) as miles from flights where tailnum is not null group by 1 order by 2 desc, 1",
    "select carrier || flight, dep_delay as delay, distance as miles from flights order by 2 desc nulls last, 1, 3",
]

CLAUSES = {
    "flights": ["{label} had {figure} flights", "there were **{figure}** flights for {label}", "{label}: {figure}"],
    "delay": ["the delay for {label} was {figure} minutes", "{label} ({figure} min)", "{label} came to {figure}"],
    "miles": ["{label} accounts for {figure} miles", "the distance for {label} is {figure}"],
    "share": ["the rate for {label} is {figure}", "{figure} of flights were affected for {label}"],
    "percent": ["{label} flew {figure} of all flights", "{label} has a share of {figure}"],
    "planes": ["there are {figure} planes of model {label}", "the {label} ({figure} planes)"],
    "models": ["{label} makes {figure} models"],
    "airlines": ["{figure} airlines fly from {label}", "{label} is served by {figure} carriers"],
    "built": ["{label} was built in {figure}", "{label} dates from {figure}"],
    "feet": ["{label} lies at {figure} feet", "the altitude of {label} is {figure} ft"],
    "day": ["the worst day at {label} was {figure}"],
}
OPENINGS = ["", "", "", "In 2013, ", "From 1 January to 31 December 2013, ", "For Q1 to Q4, ", "As of 23:59, ", "1. "]
WORDS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen".split()  # noqa: SIM905
DATE_STYLES = ["{0:%Y-%m-%d}", "{0.day} {0:%B %Y}", "{0:%B} {0.day}, {0.year}", "{0:%b} {0.day}", "{0:%m/%d/%Y}"]


@dataclass
class Tally:
    sentences: int = 0
    true: Counter = field(default_factory=Counter)
    flagged: Counter = field(default_factory=Counter)
    altered: Counter = field(default_factory=Counter)
    caught: Counter = field(default_factory=Counter)
    mistakes: list = field(default_factory=list)


def styles(measure, value):
    """The ways to write a value: a name, a pattern for the figure, and what the value is divided by."""
    if measure in ("share", "percent"):
        scale = 0.01 if measure == "share" else 1
        return [("percentage", pattern, scale) for pattern in ("{:.1f}%", "{:.2f}%", "{:.0f}%", "{:.1f} percent")]
    if measure == "built":
        return [("year", "{:.0f}", 1)]
    if isinstance(value, float):
        return [("negative" if value < 0 else "rounded", f"{{:.{places}f}}", 1) for places in (0, 1, 1, 2, 2)]
    if abs(value) >= 1_000_000:
        scaled = [("scaled", pattern, 1e6) for pattern in ("{:.1f} million", "{:.2f}M", "about {:.0f} million")]
        return [*scaled, ("separators", "{:,.0f}", 1)]
    if abs(value) >= 10_000:
        rough = [("scaled", "{:.1f}k", 1e3), ("rounded", "about {:.0f},000", 1e3)]
        return [*rough, ("separators", "{:,.0f}", 1), ("separators", "{:_.0f}", 1), ("plain", "{:.0f}", 1)]
    return [("words" if 2 <= value < len(WORDS) else "negative" if value < 0 else "plain", "{:,.0f}", 1)]


def alter(number, rng):
    """One of the slips that a writer makes, applied to the digits as they are written."""
    places = [n for n, character in enumerate(number) if character.isdigit()]
    digits, decimals = list(number), len(number.partition(".")[2])
    how = rng.choice(["one digit", "last digit", "swapped digits", "5% to 40% off", "ten times off", "sign"])
    if how in ("one digit", "last digit"):
        place = places[-1] if how == "last digit" else rng.choice(places)
        digits[place] = str((int(digits[place]) + rng.choice([1, 9] if how == "last digit" else range(1, 10))) % 10)
    elif how == "swapped digits" and len(places) > 1:
        first = rng.randrange(len(places) - 1)
        digits[places[first]], digits[places[first + 1]] = digits[places[first + 1]], digits[places[first]]
    value = float("".join(digits))
    factors = {
        "5% to 40% off": 1 + rng.choice([-1, 1]) * rng.uniform(0.05, 0.4),
        "ten times off": rng.choice([10, 0.1]),
    }
    return how, round(-value if how == "sign" and (decimals or value < 0) else value * factors.get(how, 1), decimals)


def write(measure, value, rng, altered):
    """A figure as text, with the names of its style and of its alteration."""
    if isinstance(value, date):
        shift = timedelta(rng.choice([-30, -7, -1, 1, 2, 10]) if altered else 0)
        return rng.choice(DATE_STYLES).format(value + shift), "date", "other date"
    style, pattern, scale = rng.choice(styles(measure, value))
    number = f"{float(value) / scale:.{pattern[pattern.index('f}') - 1]}f}"
    how, shown = None, float(number)
    while altered and (shown == float(number) or (style == "year" and not 1900 <= shown <= 2030) or shown == 0):
        how, shown = alter(number, rng)
        shown += float(number) == 0
    if style == "words" and 2 <= shown < len(WORDS):
        return WORDS[int(shown)], style, how
    if pattern.endswith(",000"):
        return f"about {shown * 1000:,.0f}", style, how
    return pattern.format(shown).replace("_", "\u202f"), style, how


def sentence(table, rng, altered):
    """A sentence, and its figures as (text, style, alteration or None). One figure is altered, if any is."""
    names, figures, clauses = table.data.column_names, [], []
    count = min(rng.choice([1, 1, 2, 3]), len(table))
    # Mostly the rows that a model is shown, but sometimes any row at all.
    rows = rng.sample(range(len(table) if len(table) <= 25 or rng.random() < 0.25 else 10), count)
    wrong = rng.randrange(count) if altered else None
    for n, index in enumerate(rows):
        row, measure = table.data.slice(index, 1).to_pylist()[0], rng.choice(names[1:])
        if row[measure] is None:
            return sentence(table, rng, altered)
        text, style, how = write(measure, row[measure], rng, n == wrong)
        label = row[names[0]]
        label = rng.choice(DATE_STYLES).format(label) if isinstance(label, date) else label
        figures.append((text, style, how if n == wrong else None))
        clauses.append(rng.choice(CLAUSES[measure]).format(label=label, figure=text))
    return f"{rng.choice(OPENINGS)}{rng.choice(['; ', ', and ', ', while ']).join(clauses)}.", figures


def range_sentence(table, rng, altered):
    measure = rng.choice(table.data.column_names[1:])
    values = [value for value in table.data[measure].to_pylist() if value is not None]
    wrong = rng.randrange(2) if altered else None
    ends = [write(measure, value, rng, n == wrong) for n, value in enumerate((min(values), max(values)))]
    pattern = rng.choice(["It ranges from {} to {}.", "The values lie between {} and {}.", "The range is {} – {}."])
    figures = [(text, "range", how if n == wrong else None) for n, (text, _, how) in enumerate(ends)]
    return pattern.format(ends[0][0], ends[1][0]), figures


async def demo_results():
    source, engine = FileSource("demo"), Engine(Limits())
    return [await engine.query(query, source.relations, {}) for query in QUERIES]


def measure(tables, seed, count):
    rng, tally = random.Random(seed), Tally(sentences=count)
    for n in range(count):
        table = tables[n // 2 % len(tables)]
        writer = range_sentence if 1 < len(table) < 5000 and rng.random() < 0.12 else sentence
        text, figures = writer(table, rng, altered=n % 2)
        unverified = set(check_figures(text, [table], question="What do the data show?").unverified)
        size = "up to 25 rows" if len(table) <= 25 else "over 100 rows"
        for written, style, how in figures:
            written = written.removeprefix("about ")
            marked = written in unverified
            unverified.discard(written)
            (tally.altered if how else tally.true).update(["all", size, style, *filter(None, [how])])
            if marked:
                (tally.caught if how else tally.flagged).update(["all", size, style, *filter(None, [how])])
            if marked != bool(how):
                tally.mistakes.append(f"{'missed' if how else 'flagged'} {written} in: {text}")
        # Whatever else was marked, such as the digits of a name, is a false alarm too.
        tally.flagged.update(["all", size] * len(unverified))
        tally.mistakes += [f"flagged {written} in: {text}" for written in unverified]
    return tally


if __name__ == "__main__":
    seed, count = [*map(int, sys.argv[1:]), *(1, 5000)[len(sys.argv) - 1 :]]
    tally = measure(asyncio.run(demo_results()), seed, count)
    print(*tally.mistakes, sep="\n")
    for key in sorted(tally.altered):
        caught = f"{tally.caught[key]} of {tally.altered[key]} caught ({tally.caught[key] / tally.altered[key]:.1%})"
        print(f"{key:16}{caught:32}{tally.flagged[key]} of {tally.true[key]} true ones flagged")
