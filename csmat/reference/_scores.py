"""From features to scores and probabilities."""

import numpy as np


def add_products(features: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`scores` (n, K) plus those of `weights` (K, features)."""
    return scores + features.astype(float) @ weights.T


def bin_columns(table: np.ndarray, columns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(features, n): how many of a feature's edges lie below the value in its column."""
    return (edges[:, None, :] < table.T[columns, :, None]).sum(axis=2)


def add_trees(
    bins: np.ndarray,
    sizes: np.ndarray,
    classes: np.ndarray,
    features: np.ndarray,
    rules: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    """`scores` (K, n) plus the leaves that samples reach. Split s of a tree opens leaf s + 1."""
    scores, splits, outputs = scores.copy(), zip(features, rules.astype(int)), iter(leaves)
    for size, k in zip(sizes.astype(int), classes):
        reached = np.zeros(bins.shape[1], int)
        for s in range(size):
            feature, (parent, shift, limit) = next(splits)
            reached[(reached == parent) & ((bins[feature] + shift) % 256 > limit)] = s + 1
        scores[k] += np.array([next(outputs) for _ in range(size + 1)])[reached]
    return scores


def log_normalisers(
    terms: np.ndarray, factors: np.ndarray, offsets: np.ndarray, s: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """``sum_i s_i log sum_k exp(z_ki)`` for the logits ``z = factors . terms + offsets``.

    Then its gradient and Hessian in `factors`, and the softmax.
    """
    z = np.tensordot(factors, terms, 1) + offsets
    normalisers = np.logaddexp.reduce(z)
    p = np.exp(z - normalisers)
    means = (p * terms).sum(axis=1)
    deviations = terms - means[:, None]
    return s @ normalisers, means @ s, np.einsum("cki,dki->cd", s * p * deviations, deviations), p
