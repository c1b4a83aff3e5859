"""Door access on scikit-learn's digit images: each digit stands for one person's face."""

import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import train_test_split

from csmat import CsMcMatMHKS, MatrixClassifierCV, McMatMHKS
from csmat.metrics import decide, total_cost

digits = load_digits()
X_train, X_test, y_train, y_test = train_test_split(
    digits.images, digits.target, train_size=600, stratify=digits.target, random_state=0
)

stranger = np.arange(10) >= 7
cost = 1 - np.eye(10)  # cost[true, predicted]
cost[np.ix_(stranger, ~stranger)] = 20
cost[np.ix_(~stranger, stranger)] = 2


def report(name: str, predicted: np.ndarray) -> None:
    admitted = np.sum(stranger[y_test] & ~stranger[predicted])
    total, accuracy = total_cost(y_test, predicted, cost), np.mean(predicted == y_test)
    print(f"{name:42}{total:6.0f}{accuracy:10.1%}{admitted:20}")


def logistic_probabilities() -> np.ndarray:
    """Tuned logistic regression on the flattened images, centred and scaled."""
    mean = X_train.mean(axis=0)
    spread = (X_train - mean).std()
    train, test = (((X - mean) / spread).reshape(len(X), -1) for X in (X_train, X_test))
    # scikit-learn announces changes to this estimator's defaults.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        model = LogisticRegressionCV(scoring="neg_log_loss", max_iter=300).fit(train, y_train)
    return model.predict_proba(test)


print("Digits 0 to 6 are residents and 7 to 9 are strangers.")
print("Admitting a stranger costs 20, refusing a resident 2, and any other error 1.")
print(f"Trained on {len(y_train)} images of 8 x 8 pixels, tested on {len(y_test)}.\n")
print(f"{'':42}{'cost':>6}{'accuracy':>10}{'strangers admitted':>20}")
report("McMatMHKS, blind to cost", McMatMHKS().fit(X_train, y_train).predict(X_test))
report("Logistic regression, cheapest decision", decide(logistic_probabilities(), cost))
report("CsMcMatMHKS", CsMcMatMHKS(cost).fit(X_train, y_train).predict(X_test))
report("MatrixClassifierCV", MatrixClassifierCV(cost).fit(X_train, y_train).predict(X_test))
