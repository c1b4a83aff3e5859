"""Card fraud in a table: a missed fraud costs its amount, so every sample has its own costs."""

import numpy as np
import sklearn
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, train_test_split

from csmat import MatrixClassifier, MatrixClassifierCV
from csmat.metrics import cost_scorer, sample_costs, total_cost

FEE = 5  # for blocking a payment, rightly or not

features, is_fraud = make_classification(
    12_000, 10, n_informative=6, n_clusters_per_class=1, weights=[0.96], random_state=0
)
amounts = np.random.default_rng(0).lognormal(3.5, 1.2, len(features))
X, y = np.column_stack((features, np.log(amounts))), np.where(is_fraud, "fraud", "legit")

# {true: {predicted: price}} becomes one matrix per payment, which splits along with X and y.
costs = sample_costs({"fraud": {"legit": amounts, "fraud": FEE}, "legit": {"fraud": FEE}})
X_train, X_test, y_train, y_test, costs_train, costs_test = train_test_split(
    X, y, costs, test_size=0.5, stratify=y, random_state=0
)

# Routing gives each fold's costs to `fit` and to the scorer.
with sklearn.config_context(enable_metadata_routing=True):
    search = GridSearchCV(MatrixClassifier(), {"alpha": [0.1, 10, 1000]}, scoring=cost_scorer())
    search.fit(X_train, y_train, sample_cost=costs_train)

# MatrixClassifierCV learns probabilities, and needs the costs only when it decides.
calibrated = MatrixClassifierCV().fit(X_train, y_train)

decisions = {
    "Block nothing": np.full(len(y_test), "legit"),
    "MatrixClassifier, blind to cost": MatrixClassifier().fit(X_train, y_train).predict(X_test),
    "MatrixClassifier, trained and tuned by cost": search.predict(X_test),
    "MatrixClassifierCV, deciding by cost": calibrated.predict(X_test, sample_cost=costs_test),
}
print(f"{len(y_test)} test payments; the search chose {search.best_params_}\n")
print(f"{'':45}{'cost':>7}{'blocked':>9}")
for name, predicted in decisions.items():
    total = total_cost(y_test, predicted, sample_cost=costs_test)
    print(f"{name:45}{total:7.0f}{np.sum(predicted == 'fraud'):9}")
