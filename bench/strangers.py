"""What `unseen` and `familiarity` do with samples of classes that training never saw.

The door: half of a set's classes are residents, and the model trains on a few samples of each. One
visitor in ten is a stranger, of the other classes. Admitting a stranger costs 20, refusing a
resident 2, and taking one resident for another 1.
"""

import argparse
import time
from unittest import mock

import numpy as np
import sets

from csmat import MatrixClassifierCV
from csmat._search import procedure

TRAINED_ON = {"orl": 5, "yale": 5, "coil20": 10, "articulary": 8, "usps": 30, "libras": 10}
STRANGER, SHARE, ADMITTING, REFUSING = -1, 0.1, 20, 2
TESTED = 300  # samples of residents, and of strangers
LEVEL = 0.05


def door_cost(n_residents: int) -> np.ndarray:
    """The strangers' label sorts first."""
    cost = 1 - np.eye(n_residents + 1)
    cost[0, 1:], cost[1:, 0] = ADMITTING, REFUSING
    return cost


def one_draw(X: np.ndarray, y: np.ndarray, each: int, seed: int) -> list[float]:
    """The shares admitted, refused, caught and falsely flagged, and the door's mean cost."""
    rng, (classes, codes) = np.random.default_rng(seed), np.unique(y, return_inverse=True)
    who, n_residents = rng.permutation(len(classes))[codes], len(classes) // 2
    who[who >= n_residents] = STRANGER
    own = [rng.permutation(np.flatnonzero(who == k)) for k in range(n_residents)]
    train = np.concatenate([rows[:each] for rows in own])
    residents = rng.permutation(np.concatenate([rows[each:] for rows in own]))[:TESTED]
    strangers = rng.permutation(np.flatnonzero(who == STRANGER))[:TESTED]

    cost = door_cost(n_residents)
    model = MatrixClassifierCV(cost, unseen={STRANGER: SHARE}).fit(X[train], who[train])
    called = model.predict(X[residents])
    admitted = np.mean(model.predict(X[strangers]) != STRANGER)
    for_residents = cost[who[residents] + 1, called + 1].mean()
    flagged = [np.mean(model.familiarity(X[rows]) <= LEVEL) for rows in (strangers, residents)]
    mean_cost = SHARE * ADMITTING * admitted + (1 - SHARE) * for_residents
    return [admitted, np.mean(called == STRANGER), *flagged, mean_cost]


def time_added(X: np.ndarray, y: np.ndarray) -> list[float]:
    """What familiarity and `unseen` add to a fit on half of a set, as shares of the time."""
    train, spent, ensemble = sets.halves(y, 0)[0][:1000], [], procedure._ensemble
    X, codes = X[train], np.unique(y[train], return_inverse=True)[1]

    def timed(*arguments):
        start, result = time.perf_counter(), ensemble(*arguments)
        spent.append(time.perf_counter() - start)
        return result

    def seconds(**params) -> float:
        start = time.perf_counter()
        MatrixClassifierCV(**params).fit(X, codes)
        return time.perf_counter() - start

    with mock.patch.object(procedure, "_ensemble", timed):
        plain = min(seconds() for _ in range(3))
    return [min(spent) / (plain - min(spent)), seconds(unseen={STRANGER: SHARE}) / plain - 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(TRAINED_ON))
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--time", action="store_true", help="measure the time added to fit instead")
    options = parser.parse_args()
    if options.time:
        print("| Set | familiarity adds | unseen adds |\n|---|---|---|")
        for name in options.sets:
            print("| {} | {:.1%} | {:.0%} |".format(name, *time_added(*sets.load(name))))
        return
    print(f"Mean ± standard error over {options.draws} draws\n")
    print(
        "| Set | Samples per resident | Strangers admitted | Residents refused "
        f"| Strangers with familiarity ≤ {LEVEL} | Residents with it | Mean cost |\n"
        + "|---" * 7
        + "|"
    )
    for name in options.sets:
        X, y = sets.load(name)
        found = np.array([one_draw(X, y, TRAINED_ON[name], s) for s in range(options.draws)])
        *shares, (cost, _) = zip(found.mean(axis=0), found.std(axis=0, ddof=1) / len(found) ** 0.5)
        cells = " | ".join(f"{mean:.1%} ± {error:.1%}" for mean, error in shares)
        print(f"| {name} | {TRAINED_ON[name]} | {cells} | {cost:.2f} |", flush=True)


if __name__ == "__main__":
    main()
