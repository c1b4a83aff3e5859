import json
from io import StringIO
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from csmat import CsMcMatMHKS
from csmat._data.costs import as_mapping, check_sample_cost, estimator_cost, sample_regrets

CLASSES = ["a", "b", "c"]
MATRIX = [[0, 1.5, 2], [3, 0, 4], [50, 20, 0]]
BY_LABEL = {"c": {"b": 20, "a": 50}, "a": {"c": 2, "b": 1.5}, "b": {"a": 3, "c": 4}}
CSV = "true,a,b,c\na,0,1.5,2\nb,3,0,4\nc,50,20,0\n"


def read(cost, classes=CLASSES):
    return estimator_cost(cost, np.array(classes), np.ones(len(classes)))


def csv(text, **options):
    return pd.read_csv(StringIO(text), **{"index_col": 0} | options)


def fit(cost, y, sample_weight=None):
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    return CsMcMatMHKS(cost, r=0.01, tol=0.01).fit(X, y, sample_weight)


def test_no_cost_charges_one_for_every_error():
    assert_array_equal(read(None), 1 - np.eye(3))


def test_balanced_prices_follow_the_weighted_class_sizes():
    matrix = estimator_cost("balanced", np.array(CLASSES), np.array([8.0, 3, 1]))
    assert_allclose(matrix, np.array([[12 / 24], [12 / 9], [12 / 3]]) * (1 - np.eye(3)))


def test_balanced_gives_every_class_the_same_total_weight():
    y, s = np.array([0, 0, 0, 1, 1, 2, 3]), np.array([1, 2, 3, 1, 1, 4, 0])
    assert_allclose(fit("balanced", y, s).class_weight_ * np.bincount(y, s), [4, 4, 4, 0])


@pytest.mark.parametrize(
    "cost",
    [
        [1, 2, 5],
        (1, 2, 5),
        np.array([1, 2, 5], np.uint8),
        {"c": 5, "a": 1, "b": 2},
        pd.Series({"c": 5, "a": 1, "b": 2}),
        pd.Series({"c": 5, "a": 1, "b": 2}, dtype="Int64"),
        csv("class,price\nc,5\na,1\nb,2\n"),
        csv("class,price,\nc,5,\n,,\na,1,\nb,2,\n"),
        csv("class,price\nc,5\na,1\nb,2\n", index_col=None),
        csv("class,agreed by,price\nc,Ann,5\na,,1\nb,Bo (3 May),2\n"),
        csv("class,price,notes\nc,5,2024\na,1,\nb,2,Q3\nAll prices in euros,,\n"),
        pl.DataFrame({"price": [5, 1, 2], "defect": ["c", "a", "b"]}),
    ],
)
def test_every_form_of_prices_fills_the_rows(cost):
    assert_array_equal(read(cost), [[0, 1, 1], [2, 0, 2], [5, 5, 0]])


@pytest.mark.parametrize(
    "cost",
    [
        MATRIX,
        np.array(MATRIX),
        BY_LABEL,
        {label: pd.Series(row) for label, row in BY_LABEL.items()},
        pd.DataFrame(MATRIX, CLASSES, CLASSES).loc[["b", "c", "a"], ["c", "b", "a"]],
        pd.DataFrame.from_dict(BY_LABEL, orient="index"),
        pd.DataFrame.from_dict(BY_LABEL, orient="index").convert_dtypes(),
    ],
)
def test_every_form_of_matrix_is_true_by_predicted(cost):
    assert_array_equal(read(cost), MATRIX)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", " , "),
        CSV.replace(",0", ","),
        CSV.replace(",0", ", "),
        CSV.replace("\n", ",,\n") + ",,,,,\n",
        "," + CSV.replace("\n", "\n,"),
        CSV.replace("\n", ",see the contract\n"),
        csv(CSV, index_col=None).to_csv(),
        csv(CSV, index_col=None)[["c", "true", "b", "a"]].to_csv(index=False),
    ],
    ids=[
        "plain",
        "padded",
        "empty diagonal",
        "blank diagonal",
        "empty margins",
        "empty first column",
        "notes",
        "row numbers",
        "labels second",
    ],
)
def test_untidy_csv_gives_the_same_matrix(text):
    assert_array_equal(read(csv(text)), MATRIX)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("header", "classes"), [("true", ["a", "b"]), ("defect", ["a", "b"]), ("class", [0, 1])]
)
def test_frames_of_any_library_are_read_by_name_in_any_column_order(frame, header, classes):
    columns = [(header, classes[::-1]), (str(classes[0]), [5, 0]), (str(classes[1]), [0, 2])]
    for order in permutations([*columns, ("why", ["a recall", "waste"])]):
        assert_array_equal(read(frame(dict(order)), classes), [[0, 2], [5, 0]])


def test_spaces_around_the_names_of_actions_do_not_count():
    cost = as_mapping(csv("true, ship, scrap\nsound, 0, 4\ncracked, 90, 0\n"))
    assert cost == {"sound": {"ship": 0, "scrap": 4}, "cracked": {"ship": 90, "scrap": 0}}


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_classes_and_actions_may_have_the_names_of_headings(read_csv):
    cost = as_mapping(read_csv(StringIO("label,note,comment,kind\n0,2,1,label\n5,0,1,note\n")))
    assert cost["note"] == {"label": 5, "note": 0, "comment": 1}


def test_prices_that_spell_the_columns_are_not_taken_for_labels():
    assert as_mapping(pd.DataFrame([[1, 5, 3], [2, 0, 3]]))[1] == {0: 2, 1: 0, 2: 3}


def test_frame_without_row_labels_is_read_only_in_sorted_order():
    assert_array_equal(read(pl.DataFrame(MATRIX, CLASSES, orient="row")), MATRIX)


def test_xarray_is_read_by_its_coordinates():
    xarray = pytest.importorskip("xarray")
    cost = xarray.DataArray(MATRIX, {"true": CLASSES, "predicted": CLASSES})
    assert_array_equal(read(cost[::-1, [1, 0, 2]]), MATRIX)


@pytest.mark.parametrize(
    ("cost", "classes"),
    [
        (json.loads('{"10": 5, "2": 1}'), [2, 10]),
        (json.loads('{"10": {"2": "5"}, "2": {"10": 1, "2": null}}'), [2, 10]),
        (json.loads('{"true": 5, "false": 1}'), [False, True]),
        (csv(",10,2\n10,0,5\n2,1,0\n"), [2, 10]),
        (csv(",10,2\n10,0,5\n2,1,0\n,,\n"), [2.0, 10.0]),
        (csv(",01,02\n01,0,1\n02,5,0\n"), ["01", "02"]),
        (csv(",False,True\nFalse,0,1\nTrue,5,0\n"), [False, True]),
        (csv(",None,Some\nNone,,1\nSome,5,\n", keep_default_na=False), ["None", "Some"]),
        (csv(pd.Series([1, 5]).to_csv()), [0, 1]),
        ({1: 1, 2: 5}, ["1", "2"]),
        ({"cafe\u0301": 1, "tea": 5}, ["caf\u00e9", "tea"]),
    ],
)
def test_labels_match_however_a_file_spells_them(cost, classes):
    assert_array_equal(read(cost, classes), [[0, 1], [5, 0]])


def test_labels_that_differ_only_in_spelling_stay_apart():
    assert_array_equal(read({"1": 5, "01": 1}, ["01", "1"]), [[0, 1], [5, 0]])


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        (csv(CSV.replace(",", ";")), "no prices.*sep"),
        (csv("true,a,b,c\n"), "no prices"),
        (csv("class,price\na,\nb,\nc,\n"), "no prices"),
        (csv("class,price,count\na,1,9\nb,2,9\nc,5,9\n"), "keep only the labels and 'price'"),
        (csv(CSV.replace("true,a", "true,A")), "true class 'a' and the column 'A'"),
        (csv("true,a,b,c,refer\na,0,1,1,$1\nb,1,0,1,$1\nc,1,1,0,$1\n"), r"is '\$1', not a finite"),
        (pl.DataFrame({"b": [1, 0, 1], "a": [0, 1, 1], "c": [1, 1, 0]}), 'Add a column "true"'),
        (csv("Costs,,,\n" + CSV), "skiprows"),
        (csv(CSV + "Total,53,21.5,6\n"), "predicted as 'Total'"),
        (csv(CSV + "a,0,1,1\n"), r"\['a'\] more than once"),
        (csv(CSV.replace("1.5", "")), "no price for true 'a' predicted as 'b'"),
        (csv(CSV.replace("50", '"1,200"')), "'1,200', not a finite number.*thousands"),
        (csv(CSV.replace("1.5", "#DIV/0!")), r"cost\['a', 'b'\] is '#DIV/0!'"),
        (csv(",None,Some\nNone,0,1\nSome,5,0\n"), "without a label.*keep_default_na"),
    ],
)
def test_misread_csv_is_refused_with_the_cause(cost, message):
    with pytest.raises(ValueError, match=message):
        read(cost)


def test_matrix_with_an_empty_column_is_not_taken_for_prices():
    with pytest.raises(ValueError, match="no price for true 'a' predicted as 'b'"):
        read(csv("true,a,b\na,0,\nb,5,\n"), ["a", "b"])


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ("costs.csv", 'only named cost is "balanced"'),
        (5, r"shape \(\)"),
        (np.ones((9, 3, 3)), "sample_cost"),
        ([1, 2], "2 rows, but there are 3 classes.*by label"),
        (1 - np.eye(4), "4 rows, but there are 3 classes.*by label"),
        (np.ones((3, 4)), "4 columns for 3 classes.*decide"),
        ([[0, 1, 1], [1, 0]], "rectangular"),
        ([1, np.nan, 2], "NaN or infinity"),
        ({"a": 1, "b": np.inf, "c": 2}, r"cost\['b'\] is inf"),
        ({"a": 1, "b": 2, "C": 5}, r"no entry for \['c'\]"),
        ({}, "no entry for"),
        (BY_LABEL | {"a": 1}, "mixes prices and rows"),
        (BY_LABEL | {"a": {"b": 1}}, "no price for true 'a' predicted as 'c'"),
        ([[0, 1, 1], [1, 2, 3], [1, 1, 0]], r"cost\['b', 'a'\] = 1 is below"),
        ([1, -1, 1], r"cost\['b', 'a'\] = -1 is below"),
        ([0, 0, 0], "no positive regret"),
        (np.full((3, 3), 4), "no positive regret"),
    ],
)
def test_bad_cost_is_refused_by_fit_with_the_cause(cost, message):
    with pytest.raises(ValueError, match=message):
        fit(cost, CLASSES * 3)


def test_classes_that_training_lacks_are_dropped_with_a_warning():
    y = ["a", "c"] * 5
    with pytest.warns(UserWarning, match=r"\['b'\].*never predict"):
        model = fit(BY_LABEL, y)
    assert_array_equal(model.coef_, fit([2, 50], y).coef_)


@pytest.mark.parametrize(
    "cost",
    [np.multiply(MATRIX, 1e-9), np.multiply(MATRIX, 1e9), np.add(MATRIX, [[7], [-60], [0]])],
    ids=["smaller unit", "larger unit", "shifted rows"],
)
def test_model_depends_only_on_relative_regrets(cost):
    assert_allclose(fit(cost, CLASSES * 8).coef_, fit(MATRIX, CLASSES * 8).coef_)


def test_negative_regrets_of_a_sample_count_as_zero():
    costs = np.array([[[5, 80], [5, 0]], [[5, 3], [5, 0]], [[5, 9], [5, 0]]])
    assert_array_equal(sample_regrets(costs, np.array([0, 0, 1])), [[0, 75], [0, 0], [5, 0]])


@pytest.mark.parametrize("shape", [(4,), (4, 2), (2, 2), (3, 2, 2), (4, 2, 3), (4, 3, 3)])
def test_sample_cost_must_be_one_square_matrix_per_sample(shape):
    with pytest.raises(ValueError, match=r"sample_cost has (shape|3 columns|3 rows)"):
        check_sample_cost(np.ones(shape), 4, np.arange(2))


def test_linear_estimators_leave_out_other_actions_with_a_warning_at_the_callers_line():
    cost = {label: {"refer": 0.1} | row for label, row in BY_LABEL.items()}
    with pytest.warns(UserWarning, match=r"\['refer'\].*MatrixClassifierCV") as caught:
        assert_array_equal(fit(cost, CLASSES * 3).coef_, fit(MATRIX, CLASSES * 3).coef_)
    assert caught[0].filename == __file__


def test_linear_estimators_refuse_a_cost_that_prices_no_class():
    with pytest.raises(ValueError, match=r"no column for the classes.*MatrixClassifierCV"):
        fit({"a": {"ship": 0, "scrap": 1}, "b": {"ship": 9, "scrap": 0}}, ["a", "b"] * 3)


@pytest.mark.parametrize(
    "cost",
    [
        dict(zip(np.array(["a", "b", "x"]), [1, 2, 3])),
        dict(zip(np.array(CLASSES), np.array([1, np.nan, 3]))),
        {label: {np.str_("a"): 1} for label in np.array(CLASSES)} | {"c": {np.int64(3): 1}},
        pd.Series([1, 2, 3], np.array([4, 4, 5])),
        np.str_("even"),
    ],
)
def test_messages_print_labels_plainly(cost):
    with pytest.raises(ValueError, match="cost") as refusal:
        fit(cost, list(np.array(CLASSES * 3)))
    assert "np." not in str(refusal.value)
