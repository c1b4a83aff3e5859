"""A door that knows only its residents, and may ring for a guard when it is in doubt.

A classifier takes a stranger for whoever looks nearest. `unseen` tells it that some visitors are of
no class that it was trained on. The cost then decides when to open, ring or stay locked.
"""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from csmat import MatrixClassifierCV
from csmat.metrics import compare

RESIDENTS, STRANGERS = np.split(np.arange(212), [12])  # people, by number
NAMES = np.array([f"resident {k:02}" for k in RESIDENTS] + ["stranger"] * len(STRANGERS))
COST = {name: {"open": 0, "ring": 0.5, "lock": 2} for name in NAMES[RESIDENTS]}
COST["stranger"] = {"open": 20, "ring": 0.5, "lock": 0}

rng = np.random.default_rng(0)
faces = gaussian_filter(rng.normal(size=(len(NAMES), 12, 12)), (0, 2, 2))


def photograph(people: np.ndarray) -> np.ndarray:
    """A synthetic 12 x 12 picture of each."""
    lighting = gaussian_filter(rng.normal(0, 0.5, faces[people].shape), (0, 2, 2))
    return faces[people] + lighting + rng.normal(0, 0.05, lighting.shape)


enrolled = RESIDENTS.repeat(10)
X, y = photograph(enrolled), NAMES[enrolled]
naive = MatrixClassifierCV().fit(X, y)
door = MatrixClassifierCV(COST, unseen={"stranger": 0.1}).fit(X, y)
print(f"Validation expects a mean cost of {door.validation_['mean_cost']:.2f}.\n")

visitors = np.concatenate((RESIDENTS.repeat(150), STRANGERS))
pictures, truth = photograph(visitors), NAMES[visitors]
policies = {
    "knows no strangers": naive.decide(pictures, COST),
    "locks if unfamiliar": np.where(naive.familiarity(pictures) <= 0.05, "lock", "open"),
    "unseen": door.decide(pictures),
    "unseen, rings for 2%": door.decide(pictures, budget={"ring": 0.02}),
}
kind = np.where(truth == "stranger", "strangers", "residents")
for name, actions in policies.items():
    shares = pd.crosstab(kind, actions, rownames=[None], colnames=[name], normalize="index")
    print(shares.round(3), end="\n\n")
print(pd.DataFrame(compare(truth, policies, COST)).round(3).to_string(index=False))
