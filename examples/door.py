"""Door access with a "refer to a person" action, tested on strangers that it has never seen.

A model with one class per known stranger learns those faces, and takes a new stranger for whoever
looks nearest. Pooling strangers into one class and grouping them by person makes the search judge
and calibrate itself on strangers that it did not train on.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from csmat import MatrixClassifierCV
from csmat.metrics import decide, mean_cost

RESIDENTS, KNOWN, NEW = np.split(np.arange(236), [6, 36])  # people, by number
COST = {  # {true: {action: price}}
    "resident": {"stranger": 2, "refer": 0.5},
    "stranger": {"resident": 20, "refer": 0.5},
}

rng = np.random.default_rng(0)
faces = gaussian_filter(rng.normal(size=(236, 12, 12)), (0, 2, 2))


def photograph(people: np.ndarray, times: int) -> tuple[np.ndarray, np.ndarray]:
    """Synthetic 12 x 12 pictures, and the person in each."""
    who = people.repeat(times)
    lighting = gaussian_filter(rng.normal(0, 0.5, faces[who].shape), (0, 2, 2))
    return faces[who] + lighting + rng.normal(0, 0.05, lighting.shape), who


def act(model: MatrixClassifierCV, pictures: np.ndarray) -> np.ndarray:
    """The door cares whether this is some resident, so it sums their probabilities."""
    proba, is_resident = model.predict_proba(pictures), np.isin(model.classes_, RESIDENTS)
    sides = np.column_stack((proba @ is_resident, proba @ ~is_resident))
    return decide(sides, COST, labels=["resident", "stranger"])


X, person = photograph(np.concatenate((RESIDENTS, KNOWN)), 10)
is_stranger = np.isin(person, KNOWN)
pooled = np.where(is_stranger, -1, person)
# A stranger's pictures stay in one fold. Each picture of a resident is a group of its own,
# because residents must be in both the training and the validation part.
groups = np.where(is_stranger, person, -1 - np.arange(len(person)))

models = {
    "One class per person": MatrixClassifierCV().fit(X, person),
    "Strangers pooled and grouped": MatrixClassifierCV().fit(X, pooled, groups=groups),
}
visitors = {
    "residents": (photograph(RESIDENTS, 50)[0], "resident"),
    "known strangers": (photograph(KNOWN, 10)[0], "stranger"),
    "new strangers": (photograph(NEW, 2)[0], "stranger"),
}
for title, model in models.items():
    print(f"\n{title:30}{'admitted':>10}{'referred':>10}{'refused':>10}{'mean cost':>11}")
    for name, (pictures, truth) in visitors.items():
        actions = act(model, pictures)
        shares = [np.mean(actions == action) for action in ("resident", "refer", "stranger")]
        cost = mean_cost([truth] * len(actions), actions, COST)
        print(f"  {name:28}{''.join(f'{share:10.1%}' for share in shares)}{cost:11.2f}")
