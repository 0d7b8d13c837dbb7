"""The shared suite, in process: on DataFrames, and on Parquet files that are read in parts."""

import re

import pytest

from tests.support.local_verbs import Local
from tests.support.verb_cases import CASES, REFUSALS, library
from zeus_nb.errors import VerbError
from zeus_nb.sql import to_pandas


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    for name, df in library().items():
        df.to_parquet(folder / f"{name}.parquet", row_group_size=100)
    return Local(folder)


@pytest.mark.parametrize("case", CASES, ids=repr)
@pytest.mark.parametrize("held_as", ["local", "parquet"])
def test_case(request, held_as, case):
    table = request.getfixturevalue(held_as).table(case.verb, case.arguments)
    case.check(to_pandas(table.data), table.complete)


@pytest.mark.parametrize(("verb", "arguments", "words"), REFUSALS)
def test_refusal(local, verb, arguments, words):
    with pytest.raises(VerbError, match=re.escape(words)):
        local.table(verb, arguments)
