"""Folds and tasks that are built by hand, for tests below the estimator."""

import numpy as np

from csmat._data.folds import Folds
from csmat._data.schema import Schema
from csmat._data.sources import ArraySource
from csmat._kinds.base import Options, Task
from csmat._runtime.threads import Workers
from csmat._search.calibration import Calibrator


def folds_of(codes, weights=None, n_folds=3):
    """Seeded folds, which do not depend on the labels."""
    n = len(codes)
    weights = np.ones(n) if weights is None else weights / weights.mean()
    test = np.random.default_rng(n).permutation(n) % n_folds == np.arange(n_folds)[:, None]
    return Folds(np.arange(n), codes.astype(np.intp), weights, codes.max() + 1, ~test, test)


def task_of(X, folds, loss=None, **options):
    """The one part of `X`. By default, the loss is the search's."""
    schema, (raw,) = Schema.learn(X, None, None, np.random.default_rng(0), lenient=False)
    calibrator = Calibrator(folds)
    loss = loss or (lambda scores: calibrator.temper(scores).loss)
    settings = Options(len(folds), **options)
    return Task(schema.parts[0], ArraySource(raw), folds, settings, Workers(1), loss)


def runs(kind, task):
    return [run(task) for run in kind.candidates(task.part, task.options, np.random.default_rng(0))]
