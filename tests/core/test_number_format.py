from decimal import Decimal

import pytest

from zeus_nb.core.wording import NumberFormat, column_label


@pytest.mark.parametrize(
    ("name", "values", "written"),
    [
        ("sales", [3100.0, 19.0], "3,100 19"),
        ("sales", [3100, -19], "3,100 -19"),
        ("sales", [3100.256, 19.0], "3,100.26 19.00"),
        ("weight", [0.01234, 0.0], "0.0123 0.0000"),
        ("weight", [5.25, 0.00001, 1e20], "5.25 1e-05 1e+20"),
        ("weight", [float("nan"), float("inf"), -0.0], "nan inf 0"),
        ("big", [10**30 + 1], "1,000,000,000,000,000,000,000,000,000,001"),
        ("price", [Decimal("1234.500")], "1,234.500"),
        ("average", [Decimal("1.3333333333333333")], "1.33"),
        ("order_id", [123456], "123456"),
        ("dep_time", [517, 1004], "517 1004"),
        ("built", [1999, 2004], "1999 2004"),
        ("sales_per_year", [123456], "123,456"),
        ("latitude", [40.639751], "40.639751"),
        ("total_amount_($)", [1200.5, -3.0], "$1,200.50 -$3.00"),
        ("Amount EUR", [7], "€7"),
        ("eur_usd", [1.08], "1.08"),
        ("growth_pct", [52.567, -3.0], "52.6% -3.0%"),
        ("churn %", [0.4], "0.4%"),
        ("share_of_sales", [0.07, 0.93], "7% 93%"),
        ("margin", [0.12467], "12.5%"),
        ("margin", [0.5, 80.0], "0.5 80.0"),
        ("earnings_per_share", [0.5], "0.5"),
        ("interest_rate", [0.25], "0.25"),
    ],
)
def test_a_column_is_written_in_one_format(name, values, written):
    assert " ".join(map(NumberFormat.of(name, [*values, None]), values)) == written


def test_a_heading_has_no_underscores():
    assert list(map(column_label, ["total_amount_($)", "count_star()", "_"])) == ["total amount ($)", "count", "_"]
