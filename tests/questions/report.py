"""Totals of a run, and two runs side by side."""

from collections import Counter

import pandas as pd

VERDICTS = ["right", "wrong", "declined", "error"]


def summary(results):
    df = pd.DataFrame(results)
    counts = pd.crosstab(df["kind"], df["verdict"]).reindex(columns=VERDICTS, fill_value=0)
    counts.loc["all"] = counts.sum()
    answered = (counts["right"] + counts["wrong"]).astype(float)
    counts["answered"] = (answered / counts.sum(axis=1)).map("{:.1%}".format)
    counts["right of answered"] = (counts["right"] / answered).map("{:.1%}".format, na_action="ignore").fillna("-")
    return (
        f"{counts.rename_axis(index=None, columns=None).to_string()}\n"
        f"{df['input_tokens'].sum():,} tokens in, {df['output_tokens'].sum():,} out; "
        f"{df['seconds'].sum():.1f} s in all, median {df['seconds'].median():.3f} s a question"
    )


def comparison(first, second):
    """Paired wins and losses of the first run, over the questions that both have."""
    others = {result["id"]: _succeeded(result) for result in second}
    pairs = Counter((_succeeded(result), others[result["id"]]) for result in first if result["id"] in others)
    return (
        f"{pairs.total()} questions in both: {pairs[True, False]} wins, {pairs[False, True]} losses, "
        f"{pairs[True, True]} right in both, {pairs[False, False]} in neither"
    )


def _succeeded(result):
    return result["verdict"] == ("declined" if result["kind"] == "unanswerable" else "right")
