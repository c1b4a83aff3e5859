"""MatrixClassifierCV's parameters, checked and turned into what the search takes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._data.labels import as_labels, distinct
from .._data.parts import Part
from .._data.validation import check_count, check_length, check_number, check_smoothing
from .._kinds import KINDS
from .._kinds.base import Kind, Options
from .._search import folds

KERNELS = sorted({kind.kernel for kind in KINDS if kind.kernel})
# Above so many samples three folds validate as well as five. The folds of a table cost less.
MANY_MATRICES, MANY_ROWS = 1500, 10_000


def kernels(kernel: Any) -> list[str]:
    named = [kernel] if isinstance(kernel, str) else kernel
    if not isinstance(named, list | tuple) or not named or not {*named} <= {"auto", *KERNELS}:
        raise ValueError(
            f'kernel must be "auto", one of {KERNELS} or a list of those, got {kernel!r}.'
        )
    return sorted({*named})


def kinds(named: list[str]) -> list[Kind]:
    return [kind for kind in KINDS if kind.kernel in named or "auto" in named]


def options(model: Any, named: list[str], n_samples: int) -> Options:
    return Options(
        n_samples,
        "auto" not in named,
        len(named) == 1 and named != ["auto"],
        _grid(model.ranks, "ranks", lambda v, name: v if v is None else check_count(v, name)),
        _grid(model.alphas, "alphas", check_number),
        _grid(model.smoothings, "smoothings", check_smoothing),
    )


def require_suitable(named: list[str], offered: set[str], parts: Sequence[Part]) -> None:
    for kernel in sorted({*named} - {"auto", *offered}):
        forms = " and ".join(f"a {part.form} of shape {part.shape}" for part in parts)
        raise ValueError(
            f'kernel="{kernel}" does not suit a sample that is {forms}. Leave it out, or for '
            "flattened matrices pass shape=(rows, columns), or shape=(1, d) for single-channel "
            'series. "trees" takes only tables, such as X.reshape(len(X), -1).'
        )


def _grid(values: Any, name: str, check: Callable[[Any, str], Any]) -> list | None:
    if isinstance(values, str) and values == "auto":
        return None
    if not isinstance(values, list | tuple | range | np.ndarray) or len(values) == 0:
        raise ValueError(f'{name} must be "auto" or a list of values to try, got {values!r}.')
    return [check(value, f"Each of {name}") for value in values]


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**31))
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def group_codes(groups: Any, n: int, rows: np.ndarray) -> np.ndarray | None:
    if groups is None:
        return None
    groups = as_labels(groups, "groups")
    check_length(len(groups), n, "groups")
    return folds.in_order_of_meeting(distinct(groups, "groups")[1][rows])[0]


def fold_count(cv: Any, n: int, parts: Sequence[Part]) -> int | None:
    """None if `cv` gives the folds itself."""
    if cv is None:
        many = MANY_ROWS if all(part.form == "table" for part in parts) else MANY_MATRICES
        return folds.FEWER_FOLDS if n > many else folds.FOLDS
    if isinstance(cv, int | np.integer):
        if cv < 2:
            raise ValueError(f"cv must be at least 2 folds, got {cv}.")
        return int(cv)
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise ValueError(f"cv must be a number of folds, a splitter or index pairs, got {cv!r}.")
    return None
