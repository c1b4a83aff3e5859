"""Shorthands for the tests of the schema."""

from dataclasses import astuple

import numpy as np

from csmat._data.schema import Schema


def learn(X, shape=None, weights=None, lenient=False):
    return Schema.learn(X, shape, weights, np.random.default_rng(0), lenient)[0]


def read(schema, X, part=0):
    return schema.parts[part].read(schema.split(X)[part])


def assert_same(values, expected, rtol=0):
    """Equal values, where no `gaps` means all false and no `untamed` means the `numbers`."""

    def spelt_out(values):
        numbers, gaps, untamed, padded, lengths = astuple(values)
        gaps = np.zeros(numbers.shape, bool) if gaps is None else gaps
        series = [] if padded is None else [row[:, :n] for row, n in zip(padded, lengths)]
        return [numbers, gaps, numbers if untamed is None else untamed, *series]

    for ours, theirs in zip(spelt_out(values), spelt_out(expected), strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol, equal_nan=False)
