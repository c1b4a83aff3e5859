"""Activity recognition from channels x time, judged on subjects that the model never saw."""

import numpy as np
import sklearn
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_validate

from csmat import MatrixClassifierCV
from csmat.metrics import cost_scorer

COST = {"walk": 1, "stairs": 1, "run": 1, "stumble": 10}  # the price of missing each activity


def recordings(n_subjects: int = 12, n_trials: int = 6) -> tuple[np.ndarray, ...]:
    """Synthetic accelerometer windows of 3 axes x 64 steps, with their activities and subjects."""
    rng, time = np.random.default_rng(0), np.linspace(0, 2, 64)
    steps_per_second = {"walk": 1.8, "stairs": 1.4, "run": 2.6, "stumble": 1.8}
    trials = []
    for subject in range(n_subjects):
        for activity, pace in steps_per_second.items():
            # A subject has one way of doing each activity, which all their trials share.
            own_pace, axes = pace * rng.normal(1, 0.1), rng.normal(1, 0.4, (3, 1))
            for _ in range(n_trials):
                signal = np.sin(2 * np.pi * (own_pace * time + rng.random()))
                if activity == "stumble":
                    signal += 2.5 * np.exp(-(((time - rng.uniform(0.3, 1.7)) / 0.06) ** 2))
                trials.append((axes * signal + rng.normal(0, 0.4, (3, 64)), activity, subject))
    return tuple(np.array(column) for column in zip(*trials))


X, y, subjects = recordings()
model, scoring = MatrixClassifierCV(COST), {"cost": cost_scorer(COST), "accuracy": "accuracy"}

# With routing on, `params` hands the subjects to the outer splitter and to the model's own search.
# With it off, pass both groups=subjects and params={"groups": subjects}.
with sklearn.config_context(enable_metadata_routing=True):
    by_subject = cross_validate(
        model, X, y, cv=GroupKFold(3), scoring=scoring, params={"groups": subjects}
    )

# Folds that split a subject's trials promise more than a new subject will get.
shuffled = StratifiedKFold(3, shuffle=True, random_state=0)
by_trial = cross_validate(model, X, y, cv=shuffled, scoring=scoring)

print(f"{len(X)} trials of {X.shape[1]} channels x {X.shape[2]} steps")
for name, result in {"new subjects": by_subject, "known subjects": by_trial}.items():
    cost, accuracy = -result["test_cost"].mean(), result["test_accuracy"].mean()
    print(f"{name:15} cost per trial {cost:.3f}, accuracy {accuracy:.1%}")
