import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from csmat import MHKS, MatrixClassifier


@pytest.mark.parametrize("estimator", [MHKS, MatrixClassifier])
def test_warnings_point_at_the_callers_line(estimator):
    with pytest.warns(ConvergenceWarning) as caught:
        estimator(max_iter=1).fit(*load_iris(return_X_y=True))
    assert [warning.filename for warning in caught] == [__file__]
