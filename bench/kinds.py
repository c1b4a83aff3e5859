"""What each kind adds: a suite's cost and fit time without it, over those with all kinds."""

from dataclasses import replace
from time import process_time

import numpy as np
import protocol
import sets
from timing import in_process, print_table

from csmat import MatrixClassifierCV
from csmat._kinds import KINDS


def measure(name: str) -> tuple[np.ndarray, set[str]]:
    """A set's cost and CPU seconds, and the kernels that were raced."""
    splits, start = protocol.given_splits(sets.as_held(name)), process_time()
    models = [MatrixClassifierCV(n_jobs=1).fit(s.X, s.y, groups=s.groups) for s in splits]
    seconds = process_time() - start
    proba = np.vstack([model.predict_proba(s.X_test) for model, s in zip(models, splits)])
    pooled = replace(splits[0], y_test=np.concatenate([split.y_test for split in splits]))
    raced = {params["kernel"] for params in models[0].cv_results_["params"]}
    return np.array([pooled.score(pooled.cheapest(proba)), seconds]), raced


def rows() -> list[list[str]]:
    full = {name: measure(name) for suite in sets.SUITES for name in sets.members(suite)}
    found = []
    for at, kind in enumerate(list(KINDS)):
        # The kind keeps its place, so that the others keep their random numbers.
        KINDS[at], cells = replace(kind, candidates=lambda part, options, rng: []), []
        for suite in sets.SUITES:
            ratios = [
                measure(name)[0] / full[name][0] if kind.kernel in full[name][1] else np.ones(2)
                for name in sets.members(suite)
            ]
            cost, seconds = map(sets.geometric_mean, np.transpose(ratios))
            cells.append(
                "" if cost == 1 and abs(seconds - 1) < 0.1 else f"{cost:.2f}, {seconds:.2f}"
            )
        KINDS[at] = kind
        found += [[kind.name, *cells]] * bool(kind.kernel)
    return found


if __name__ == "__main__":
    print_table("Cost and fit time without", ["Kind", *sets.SUITES], in_process(rows))
