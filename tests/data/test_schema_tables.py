"""Tables as users hold them give the same numbers and codes."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from schemas import assert_same, learn, read

from csmat._data import columns


def loans(n=60):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": rng.normal(50, 9, n),
            "age": rng.integers(20, 70, n),
            "home": np.resize(["rent", "own", "rent", "other"], n),
            "insured": rng.random(n) < 0.5,
        }
    )
    table.loc[::7, "income"] = np.nan
    table.loc[::9, "home"] = None
    return table


HOLDERS = {
    "polars": pl.from_pandas,
    "polars categories": lambda t: pl.from_pandas(t).cast({"home": pl.Categorical}),
    "arrow": lambda t: pa.Table.from_pandas(t, preserve_index=False),
    "nullable": lambda t: t.convert_dtypes(),
    "arrow types": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda t: t.astype(object),
    "floats": lambda t: t.astype({"age": float, "insured": float}),
    "decimals": lambda t: t.assign(age=[Decimal(age) for age in t["age"].tolist()]),
    "digits": lambda t: t.astype({"age": str}),
    "truths as text": lambda t: t.astype({"insured": str}),
    "blanks": lambda t: t.fillna({"home": " "}),
    "category order": lambda t: t.astype(
        {"home": pd.CategoricalDtype(["own", "unused", "other", "rent"])}
    ),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("rows", [np.s_[:], np.s_[:1], np.s_[8:11]], ids=["all", "one", "few"])
def test_every_container_gives_the_same_values(hold, rows):
    table = loans()
    expected = read(learn(table), table)[rows]
    assert_same(read(learn(hold(table)), table[rows]), expected)
    assert_same(read(learn(table), hold(table[rows])), expected)


@pytest.mark.parametrize("hold", [np.array, lambda rows: rows, lambda rows: [*map(tuple, rows)]])
def test_rows_with_text_are_a_table(hold):
    table = loans().fillna({"home": ""}).drop(columns="insured")
    rows = hold(table.to_numpy().tolist())
    assert_same(read(learn(rows), rows), read(learn(table), table))


def test_codes_follow_weight_and_then_appearance_but_not_names():
    for names in "abc", "zyx":
        table = pd.DataFrame({"kind": [*names * 6, *names[2] * 2]})
        assert read(learn(table), table).numbers[:3, 0].tolist() == [2, 3, 1]
        weights = np.where(table["kind"] == names[1], 5.0, 1)
        assert read(learn(table, weights=weights), table).numbers[:3, 0].tolist() == [3, 1, 2]


def test_new_rare_and_weightless_categories_are_other_and_not_stored():
    table = pd.DataFrame({"kind": ["common"] * 5 + ["rare"] * 4 + ["light"] * 9})
    for light in 0, 1e-9:
        schema = learn(table, weights=np.r_[np.ones(9), np.full(9, light)])
        values = read(schema, pd.DataFrame({"kind": ["common", "rare", "light", "new", None]}))
        assert values.numbers.ravel().tolist() == [1, 0, 0, 0, 0]
        assert values.gaps.ravel().tolist() == [False] * 4 + [True]
        assert "rare" not in str(schema.state())


def test_a_category_is_the_same_as_integer_float_or_text():
    schema = learn(pd.DataFrame({"grade": pd.Categorical([7, 7, 3] * 10)}))
    for cells in [3, 7], [3.0, 7.0], ["3", "7"]:
        for copies in 1, 20:
            values = read(schema, pd.DataFrame({"grade": cells * copies}))
            assert values.numbers[:2, 0].tolist() == [2, 1]


def test_identifiers_carry_nothing():
    n = 300
    table = pd.DataFrame({"who": [f"u{i}" for i in range(n)], "customer_id": range(n)})
    table["day"], table["store_id"] = range(n), np.arange(n) % 7
    values = read(learn(table), table)
    assert np.ptp(values.numbers, axis=0).tolist() == [0, 0, n - 1, 6]
    assert values.untamed is None


def test_only_the_commonest_of_very_many_categories_keep_a_code(monkeypatch):
    monkeypatch.setattr(columns, "MAX_CATEGORIES", 3)
    table = pd.DataFrame({"kind": np.repeat(list("abcde"), [5, 9, 6, 8, 7])})
    values = read(learn(table), pd.DataFrame({"kind": list("abcde")}))
    assert values.numbers.ravel().tolist() == [0, 1, 0, 2, 3]


def test_postcodes_and_grades_are_categories():
    table = pd.DataFrame(
        {"zip": [f"{i % 20:05}" for i in range(120)], "kids": ["0", "1", "3+"] * 40}
    )
    assert learn(table).parts[0].categories.tolist() == [21, 4]
    without = learn(table[table["kids"] != "3+"])
    assert read(without, table[:3]).gaps[:, 1].tolist() == [False, False, True]


def test_a_column_that_was_all_gaps_takes_anything_later():
    table = loans()
    for blank in None, np.nan:
        schema = learn(table.assign(home=blank, income=blank))
        assert not read(schema, table).numbers[:, [0, 2]].any()
        assert not schema.parts[0].gappy.any()


def test_gaps_are_marked_and_filled_with_a_middling_value():
    table = loans()
    schema = learn(table)
    values = read(schema, table)
    assert schema.parts[0].gappy.tolist() == [True, False, True, False]
    assert_array_equal(values.gaps, table.isna())
    assert values.numbers[0, 0] == pytest.approx(table["income"].median(), abs=1)


def test_gaps_are_filled_from_the_columns_that_move_with_them():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(500, 1)) + 0.05 * rng.normal(size=(500, 5))) * [1, -2, 30, 1, 1] + 1e6
    holed = np.where(rng.random(X.shape) < 0.2, np.nan, X)
    errors = (read(learn(X), holed).numbers - X) / X.std(axis=0)
    assert errors[np.isnan(holed)].std() < 0.15


def test_masked_none_and_nan_are_the_same_gap():
    X = np.random.default_rng(0).integers(9, size=(40, 3))
    schema, mask = learn(X), X == 4
    expected = read(schema, np.where(mask, np.nan, X))
    assert_array_equal(expected.gaps, mask)
    for held in (
        np.ma.array(X, mask=mask),
        np.where(mask, None, X),
        np.where(mask, None, X).tolist(),
    ):
        assert_same(read(schema, held), expected)


@pytest.mark.parametrize("hold", [lambda table: table, pl.from_pandas], ids=["pandas", "polars"])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (pd.date_range("2020-01-01", periods=60), "dates or times in column 'odd'"),
        (pd.date_range("2020-01-01", periods=60, tz="UTC"), "dates or times in column 'odd'"),
        (pd.to_timedelta(range(60), "D"), "dates or times in column 'odd'"),
        ([date(2020, 1, 1)] * 60, "dates or times in column 'odd'"),
        (["2020-01-31", "2021-02-01"] * 30, "dates or times in column 'odd'"),
        ([*map(str, range(59)), "n/a"], "'n/a' among the numbers in column 'odd'"),
        ([*range(59), np.inf], "infinity in column 'odd'"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(hold, cells, message):
    table = loans().assign(odd=cells)
    with pytest.raises(ValueError, match=message):
        learn(hold(table))
    schema = learn(loans().assign(odd=np.arange(60) / 2))
    for rows in table, table[-1:]:
        with pytest.raises(ValueError, match="column 'odd'"):
            read(schema, hold(rows))


def test_names_are_checked_at_prediction():
    table = loans()
    schema = learn(table)
    with pytest.raises(ValueError, match="same order"):
        schema.split(table.iloc[:, ::-1])
    with pytest.raises(ValueError, match=r"(?s)unseen at fit time:\n- years.*missing:\n- age"):
        schema.split(table.rename(columns={"age": "years"}))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_same(read(schema, table.to_numpy()), read(schema, table))
    with pytest.raises(ValueError, match=r"X has 2 features, but \w+ is expecting 3"):
        learn(np.eye(3)).split(np.eye(2))


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="100,001 columns"):
        learn(np.full((2, 100_001), "a"))
