"""Seeded data. Only pandas and NumPy are imported, so that a fresh process can make some before its clock starts."""

import numpy as np
import pandas as pd

CITIES = ["Oslo", "Lima", "Pune", "Accra", "Quito", "Hanoi", "Perth", "Turin", "Leeds", "Osaka", "Cairo", "Davao"]
_SYLLABLES = [first + second for first in "bcdfghjklmnprstvz" for second in ("a", "e", "i", "o", "u", "an", "er")]


def names(count, seed=0):
    """Two made-up words each, from vocabularies of 2,000 and 50,000."""
    random = np.random.default_rng(seed)

    def words(kinds, syllables):
        vocabulary = ["".join(parts).title() for parts in random.choice(_SYLLABLES, (min(kinds, count), syllables))]
        return pd.Series(vocabulary).take(random.integers(len(vocabulary), size=count)).reset_index(drop=True)

    return words(2_000, 2) + " " + words(50_000, 3)


def orders(rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "order_id": np.arange(rows),
            "customer": names(rows, seed),
            "city": pd.Series(CITIES).take(random.integers(len(CITIES), size=rows)).reset_index(drop=True),
            "placed": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(1_500, size=rows), unit="D"),
            "quantity": random.integers(1, 20, size=rows),
            "amount": random.integers(100, 100_000, size=rows) / 100,
        }
    )
