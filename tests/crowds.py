"""Classes of Gaussian samples whose means are fixed, so that any number of them can be drawn."""

import numpy as np

NAMES = np.array(list("abcdefghijkl"))


def crowd(n, classes, seed, gap=1.0, shape=(3, 6)):
    """Samples of the classes with these numbers, in turn, and their names."""
    means = gap * np.random.default_rng(7).normal(size=(len(NAMES), *shape))
    codes = np.resize(classes, n)
    return means[codes] + np.random.default_rng(seed).normal(size=(n, *shape)), NAMES[codes]
