"""Small samples of every form, and a fitted model of each kind that suits each of them."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pandas as pd

from csmat import MatrixClassifierCV
from csmat._data.schema import Schema
from csmat._kinds import KINDS
from csmat._kinds.base import Options

N = 60
LABELS = np.resize(["ant", "bee", "émeu"], N)
RACED = {kind.name: kind for kind in KINDS if kind.kernel}


def _noise(rng, *shape):
    """Mostly each sample's own noise. The classes differ in level, loudness and a wave."""
    y, steps = np.arange(N)[:, None] % 3, np.arange(np.prod(shape))
    waves = np.sin(steps * (0.5 + 0.8 * y)) / 2 + y / 4
    return (500 + 7 * (waves + rng.normal(size=waves.shape) * (1 + y / 5))).reshape(N, *shape)


def _table(rng, width):
    numbers = _noise(rng, width)
    numbers[rng.random(N) < 0.2, 0] = np.nan
    homes = np.where(rng.random(N) < 0.3, "boat", np.resize(["nest", "hive", "plain"], N))
    homes = [*homes[:-5], *["rare home"] * 4, None]
    table = pd.DataFrame(numbers, columns=[f"x{at}" for at in range(width)])
    return table.assign(home=homes, name=[f"person {at}" for at in range(N)])


def _unequal(rng):
    return [x[:, :length] for x, length in zip(_noise(rng, 2, 44), rng.integers(34, 45, N))]


FORMS = {
    "numbers": lambda rng: _noise(rng, 24),
    "table": lambda rng: _table(rng, 20),
    "signals": lambda rng: _noise(rng, 3, 40),
    "signals down": lambda rng: _noise(rng, 40, 2),
    "unequal": _unequal,
    "images": lambda rng: _noise(rng, 14, 13),
    "colour": lambda rng: _noise(rng, 12, 12, 3),
    "record": lambda rng: _table(rng, 3).assign(
        beat=_unequal(rng), photo=list(_noise(rng, 9, 8, 3))
    ),
}


def samples(form, seed=0):
    return FORMS[form](np.random.default_rng(seed))


def _suited(form):
    rng, options = np.random.default_rng(0), Options(N, named=True)
    parts = Schema.learn(samples(form), None, None, rng, lenient=False)[0].parts
    return [
        name
        for name, kind in RACED.items()
        if any(kind.candidates(part, options, rng) for part in parts)
    ]


# Each kind alone, since a blend may leave any of them out, and then the default.
CASES = [(kind, form) for form in FORMS for kind in [*_suited(form), "auto"]]


@contextmanager
def registered(kinds):
    before, KINDS[:] = KINDS[:], kinds
    try:
        yield
    finally:
        KINDS[:] = before


def fit(kind, X, y=LABELS, **parameters):
    parameters = {"cv": 3, "n_jobs": 1} | parameters
    if kind == "auto":
        return MatrixClassifierCV(**parameters).fit(X, y)
    with registered([RACED[kind]]):
        return MatrixClassifierCV(kernel=RACED[kind].kernel, **parameters).fit(X, y)


@cache
def fitted(kind, form):
    return fit(kind, samples(form))
