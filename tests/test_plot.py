"""What each picture shows, read back from its axes."""

import subprocess
import sys
from itertools import combinations, pairwise

import forms
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from csmat import MHKS, CsMcMatMHKS, MatMHKS, MatrixClassifierCV, McMatMHKS, plot
from csmat.metrics import mean_cost

plt.switch_backend("Agg")


def samples(labels, shape=(4, 5), each=30):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(len(labels), *shape)).repeat(each, axis=0)
    return centres + 2 * rng.normal(size=centres.shape), np.repeat(labels, each)


X, y = samples(["a", "b", "c"])
TABLE = X.reshape(len(X), -1)
SPLIT = X[::2], y[::2], X[1::2], y[1::2]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


def images(ax):
    return np.array([image.get_array().filled(0) for image in ax.images])


def test_importing_csmat_leaves_matplotlib_alone(tmp_path):
    code = "import sys, csmat; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"False"


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: plot.weights(McMatMHKS().fit(X, y), ax=ax),
        lambda ax: plot.weights(MatMHKS().fit(X, y), ax=ax),
        lambda ax: plot.weights(McMatMHKS().fit(TABLE, y), ax=ax),
        lambda ax: plot.confusion(y, y, ax=ax),
        lambda ax: plot.recalls(y, {"perfect": y}, ax=ax),
        lambda ax: plot.convergence(McMatMHKS().fit(X, y), ax=ax),
        lambda ax: plot.cost_curve(McMatMHKS(), *SPLIT, dear="a", ax=ax),
    ],
    ids=["classes", "pairs", "table", "confusion", "recalls", "convergence", "cost_curve"],
)
def test_only_the_given_axes_are_drawn_on(draw):
    figure, (given, other) = plt.subplots(2)
    assert draw(given) is given
    assert given.has_data()
    assert not other.has_data()
    assert plt.get_fignums() == [figure.number]


def test_each_class_gets_a_captioned_image_on_one_scale_centred_at_zero():
    model = McMatMHKS().fit(X, y)
    ax = plot.weights(model)
    assert_array_equal(images(ax), model.coef_)
    assert texts(ax.texts) == ["a", "b", "c"]
    ((low, high),) = {image.get_clim() for image in ax.images}
    assert low == -high < 0


def test_a_pair_sits_in_the_row_of_the_class_that_it_favours():
    model = MatMHKS().fit(X, y)  # three classes make as many pairs
    ax = plot.weights(model)
    assert_array_equal(images(ax), model.coef_)
    columns, rows = texts(ax.get_xticklabels()), texts(ax.get_yticklabels())
    centres = [np.reshape(image.get_extent(), (2, 2)).mean(axis=1) for image in ax.images]
    assert [(columns[round(i)], rows[round(j)]) for i, j in centres] == list(combinations("abc", 2))


def test_a_two_class_one_vs_one_model_is_drawn_by_class():
    assert texts(plot.weights(MHKS().fit(X[:60], y[:60])).texts) == ["a", "b"]


def test_flat_samples_with_a_shape_are_drawn_as_images():
    model = McMatMHKS(shape=(4, 5)).fit(TABLE, y)
    assert_array_equal(images(plot.weights(model)), model.coef_.reshape(3, 4, 5))


@pytest.mark.parametrize(
    ("model", "n", "rows"),
    [
        (McMatMHKS(), 90, ["a", "b", "c"]),
        (MHKS(), 90, ["b vs a", "c vs a", "c vs b"]),
        (LogisticRegression(), 60, ["b"]),
    ],
)
def test_a_table_gets_named_rows_and_features(model, n, rows):
    frame = pd.DataFrame(TABLE[:n, :3], columns=["age", "height", "pulse"])
    ax = plot.weights(model.fit(frame, y[:n]))
    assert_array_equal(images(ax), [model.coef_])
    assert texts(ax.get_yticklabels()) == rows
    assert texts(ax.get_xticklabels()) == ["age", "height", "pulse"]


def test_weights_times_spread_do_not_depend_on_units():
    tables = TABLE, TABLE * np.logspace(-3, 3, 20)
    plain, rescaled = (images(plot.weights(McMatMHKS().fit(t, y), t)) for t in tables)
    assert_allclose(plain, rescaled, atol=1e-8)


def test_forty_long_captions_stay_distinct_and_apart():
    labels = [f"visitor from the far side of the campus {k:02}" for k in range(40)]
    ax = plot.weights(McMatMHKS(r=0.1, tol=0.1).fit(*samples(labels, each=3)))
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(set(texts(ax.texts))) == 40
    assert not any(first.overlaps(second) for first, second in pairwise(boxes))


def test_confusion_shows_the_cost_and_count_of_each_cell():
    true, predicted = ["in", "in", "out", "out"], ["in", "out", "in", "refer"]
    cost = {"in": {"out": 2, "refer": 1}, "out": {"in": 20, "refer": 1}}
    ax = plot.confusion(true, predicted, cost, sample_weight=[5, 1, 2, 3])
    assert_array_equal(images(ax), [[[0, 2, 0], [40, 0, 3]]])
    assert texts(ax.texts) == ["0\n(5)", "2\n(1)", "40\n(2)", "3\n(3)"]
    assert texts(ax.get_yticklabels()) == ["in", "out"]
    assert texts(ax.get_xticklabels()) == ["in", "out", "refer"]
    assert ax.get_title() == "Total cost 45"


def test_confusion_follows_the_order_of_labels():
    ax = plot.confusion(["a", "b"], ["b", "a"], [7, 3], labels=["b", "a"])
    assert_array_equal(images(ax), [[[0, 7], [3, 0]]])
    assert texts(ax.get_yticklabels()) == ["b", "a"]


def test_confusion_shows_gains_from_sample_costs_below_zero():
    sample_cost = [[[-4, 1], [1, 0]], [[0, 1], [9, 0]]]
    ax = plot.confusion([0, 1], [0, 0], sample_cost=sample_cost)
    assert_array_equal(images(ax), [[[-4, 0], [9, 0]]])
    assert ax.images[0].get_clim() == (-9, 9)


def test_dollar_signs_in_labels_are_not_read_as_mathematics():
    labels = ["$0_$", "$5 to $9"]
    ax = plot.confusion(labels, labels)
    ax.figure.canvas.draw()
    assert texts(ax.get_yticklabels()) == [r"\$0_\$", r"\$5 to \$9"]


def test_recalls_has_one_weighted_series_per_model_for_the_classes_with_weight():
    predictions = {"first": list("abbc"), "second": list("aaac")}
    ax = plot.recalls(list("aabc"), predictions, sample_weight=[1, 3, 1, 0])
    assert_allclose([line.get_xdata() for line in ax.lines], [[0.25, 1], [1, 0]])
    assert texts(ax.get_yticklabels()) == ["a", "b"]
    assert texts(ax.get_legend().texts) == ["first (G-mean 0.50)", "second (G-mean 0.00)"]


def test_convergence_draws_a_history_and_sums_those_of_pairs():
    direct, pairs = McMatMHKS().fit(X, y), MatMHKS().fit(X, y)
    ax = plot.convergence({"direct": direct, "pairs": pairs})
    assert_array_equal(ax.lines[0].get_xydata(), list(enumerate(direct.objective_, 1)))
    summed = ax.lines[1].get_ydata()
    assert len(summed) == pairs.n_iter_.max()
    assert_allclose(summed[[0, -1]], sum(history[[0, -1]] for history in pairs.objective_))
    assert texts(ax.get_legend().texts) == ["direct", "pairs"]
    assert ax.get_yscale() == "log"


def test_convergence_skips_pairs_that_were_not_trained():
    model = MatMHKS().fit(X, y, sample_weight=y != "c")
    assert_array_equal(plot.convergence(model).lines[0].get_ydata(), model.objective_[0])


@pytest.mark.parametrize("model", [CsMcMatMHKS(), make_pipeline(CsMcMatMHKS())])
def test_cost_curve_fits_a_clone_for_each_ratio(model):
    (line,) = plot.cost_curve(model, *SPLIT, dear=["a", "c"], ratios=[30, 1]).lines
    expected = []
    for ratio in [1, 30]:
        cost = [ratio, 1, ratio]
        predicted = CsMcMatMHKS(cost).fit(*SPLIT[:2]).predict(SPLIT[2])
        expected.append((ratio, mean_cost(SPLIT[3], predicted, cost)))
    assert_allclose(line.get_xydata(), expected)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("frozen", [False, True])
def test_cost_curve_does_not_refit_a_model_that_takes_cost_in_predict(frozen):
    fits = []

    class Dearest(ClassifierMixin, BaseEstimator):
        def __init__(self, cost=None):
            self.cost = cost

        def fit(self, X, y):
            fits.append(len(X))
            self.classes_ = np.unique(y)
            return self

        def predict(self, X, cost=None):
            return np.repeat(max(cost, key=cost.get), len(X))

    model = FrozenEstimator(Dearest().fit(X, y)) if frozen else Dearest()
    (line,) = plot.cost_curve(model, *SPLIT, dear="c", ratios=[0.5, 4, 9]).lines
    assert_allclose(line.get_ydata(), [1 / 2, 2 / 3, 2 / 3])
    assert fits == [90 if frozen else 45]


def test_cost_curve_reprices_the_errors_of_a_cost_blind_model():
    model = DummyClassifier(strategy="constant", constant="a")
    (line,) = plot.cost_curve(model, *SPLIT, dear="c", ratios=[2, 5]).lines
    assert_allclose(line.get_ydata(), [1, 2])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.weights(McMatMHKS()), "not fitted"),
        (lambda: plot.weights(SVC().fit(TABLE, y)), "SVC has no coef_"),
        (lambda: plot.weights(McMatMHKS().fit(X, y), TABLE), r"the model takes \(4, 5\)"),
        (lambda: plot.weights(SVC(kernel="linear").fit(*samples(range(4), (2,)))), "6 rows"),
        (lambda: plot.convergence(SVC().fit(TABLE, y)), "SVC has no objective_"),
        (lambda: plot.convergence([McMatMHKS()]), "one classifier or"),
        (lambda: plot.confusion(y, y, {"a": 1}), "no entry for"),
        (lambda: plot.recalls(y, y), "name: y_pred"),
        (lambda: plot.cost_curve(MHKS(), *SPLIT, dear="z"), r"no entry for \['z'\]"),
        (lambda: plot.cost_curve(MHKS(), *SPLIT, dear="a", ratios=[0, 1]), "positive"),
    ],
)
def test_bad_input_is_explained_before_a_figure_opens(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
    assert plt.get_fignums() == []


def test_an_explanation_has_a_labelled_bar_per_column():
    model = MatrixClassifierCV(kernel="linear").fit(forms.TABLE, forms.y)
    rows = forms.TABLE[forms.TABLE["age"].isna() & (forms.TABLE["home"] == "rent")][:1]
    expected = model.explain(rows).iloc[0]
    for x in rows, rows.iloc[0]:
        ax = plot.explanation(model, x)
        labels = texts(ax.get_yticklabels())
        assert {"age = missing", "home = rent"} < {*labels}
        names = [label.split()[0] for label in labels]
        assert_allclose([bar.get_width() for bar in ax.patches], expected[names], atol=1e-9)
        assert ax.get_title().startswith(f"Why {model.predict(rows)[0]} and not")


def test_the_bars_of_a_wide_table_still_add_up():
    model = MatrixClassifierCV(kernel="linear").fit(TABLE, y)
    ax = plot.explanation(model, TABLE[0])
    assert texts(ax.get_yticklabels())[-1] == "6 other columns"
    total = sum(bar.get_width() for bar in ax.patches)
    assert total == pytest.approx(model.explain(TABLE[:1]).sum())


def test_a_signal_is_traced_over_its_blocks_and_an_image_lies_beneath_them():
    frames = forms.FORMS["unequal frames"]
    model = MatrixClassifierCV(kernel="linear").fit(frames, forms.y)
    ax = plot.explanation(model, frames[0])
    assert texts(ax.get_yticklabels()) == ["x", "y", "z"]
    assert np.corrcoef(ax.lines[1].get_ydata(), frames[0]["y"])[0, 1] == pytest.approx(-1)
    assert_allclose(images(ax)[0], model.explain(frames[:1])[0].T)
    photos = forms.PHOTOS[:, :8, :8]
    model.fit(photos, forms.y)
    picture, overlay = images(plot.explanation(model, photos[0]))
    assert picture.argmax() == photos[0].mean(axis=2).argmax()
    assert_allclose(overlay, model.explain(photos[:1])[0].sum(axis=2))


def test_a_record_gets_a_panel_per_part():
    records = forms.FORMS["record"]
    model = MatrixClassifierCV(kernel="linear").fit(records, forms.y)
    panels = plot.explanation(model, records.iloc[0]).child_axes
    assert [panel.get_title("left").split(":")[0] for panel in panels] == ["table", "beat", "photo"]
    with pytest.raises(ValueError, match=r"one sample\. It holds 2"):
        plot.explanation(model, records[:2])
    with pytest.raises(ValueError, match="has no explain"):
        plot.explanation(MHKS().fit(TABLE, y), TABLE[0])
