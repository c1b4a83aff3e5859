"""How many strangers a door admits, on the ORL faces, when it has or has not seen them before.

Each split draws 20 residents, 10 known strangers and 10 new strangers from the 40 people. It trains
on five of the ten pictures of each resident and known stranger, and tests on all other pictures.
Admitting a stranger costs 20, refusing a resident 2, and any other error 1.
"""

import argparse

import numpy as np
import sets

from csmat import MatrixClassifierCV

RESIDENTS, KNOWN = 20, 10
SETUPS = ["One class per person", "Strangers pooled", "Strangers pooled and grouped by person"]
COLUMNS = ["Known strangers admitted", "New strangers admitted", "Residents refused"]


def door_cost(classes: np.ndarray) -> np.ndarray:
    stranger, cost = classes >= RESIDENTS, 1 - np.eye(len(classes))
    cost[np.ix_(stranger, ~stranger)] = 20
    cost[np.ix_(~stranger, stranger)] = 2
    return cost


def error_shares(X: np.ndarray, y: np.ndarray, kernel: str, seed: int) -> list[list[float]]:
    """The `COLUMNS` for each of the `SETUPS`, on one split."""
    people, codes = np.unique(y, return_inverse=True)
    person = np.random.default_rng(seed).permutation(len(people))[codes]
    resident, new = person < RESIDENTS, person >= RESIDENTS + KNOWN
    train = np.isin(np.arange(len(y)), sets.halves(y, seed)[0]) & ~new
    pooled = np.minimum(person, RESIDENTS)
    # Each picture of a resident is its own group, so that every fold knows every resident.
    groups = np.where(resident, -1 - np.arange(len(y)), person)[train]
    shares = []
    for labels, grouping in [(person, None), (pooled, None), (pooled, groups)]:
        model = MatrixClassifierCV(door_cost(np.unique(labels[train])), kernel=kernel)
        admitted = model.fit(X[train], labels[train], groups=grouping).predict(X) < RESIDENTS
        known = ~resident & ~new & ~train
        refused = 1 - admitted[resident & ~train].mean()
        shares.append([admitted[known].mean(), admitted[new].mean(), refused])
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--kernel", default="auto")
    options = parser.parse_args()
    X, y = sets.load("orl")
    shares = np.array([error_shares(X, y, options.kernel, seed) for seed in range(options.splits)])
    errors = shares.std(axis=0, ddof=1) / np.sqrt(options.splits)
    print(f"Mean ± standard error over {options.splits} splits, kernel={options.kernel!r}\n")
    print(f"| Training | {' | '.join(COLUMNS)} |\n|---|---|---|---|")
    for setup, *row in zip(SETUPS, shares.mean(axis=0), errors):
        cells = (f"{mean:.1%} ± {error:.1%}" for mean, error in zip(*row))
        print(f"| {setup} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
