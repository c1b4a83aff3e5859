"""The features of series and images, and the distances between samples."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def pool_series(
    series: np.ndarray,
    lengths: np.ndarray,
    mixes: np.ndarray,
    spans: np.ndarray,
    taps: np.ndarray,
    thresholds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Time filters: four poolings of each bank's responses, and contests among eight banks.

    Bank b mixes the channels. ``spans[b]`` is its dilation, the times left out at either end, and
    whether it reads steps.
    """
    pooled, contests = [], []
    for A, T in zip(series, lengths):
        R = np.array([_responses(mix @ A[:, :T], *bank) for mix, *bank in zip(mixes, spans, taps)])
        trims = np.minimum(spans[:, 1], (T - 1) // 4)
        pooled.append([_poolings(r[k : T - k], level) for r, k, level in zip(R, trims, thresholds)])
        rivals = R.reshape(-1, 8, *R.shape[1:])
        highest = rivals * (rivals == rivals.max(axis=1, keepdims=True))
        lowest = rivals == rivals.min(axis=1, keepdims=True)
        contests.append(np.sqrt(np.stack((highest, lowest), axis=1).mean(axis=3).clip(0)))
    return np.array(pooled), np.array(contests)


def _responses(x: np.ndarray, span: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """(time, filters): ``sum_a taps[a] x[t + (a - 4) dilation]``, where x is 0 beyond its ends."""
    dilation, _, steps = span.tolist()
    x = np.diff(x, prepend=x[0]) if steps else x
    t = np.arange(len(x))[:, None] + dilation * np.arange(-4, 5)
    return np.where((t >= 0) & (t < len(x)), x.take(t, mode="clip"), 0) @ taps


def _poolings(responses: np.ndarray, thresholds: np.ndarray) -> list[np.ndarray]:
    """The share, mean excess, mean time and longest run of the responses above a threshold."""
    T, excess = len(responses), responses[:, None] - thresholds
    t, above = np.arange(T)[:, None, None], excess > 0
    count = np.maximum(above.sum(axis=0), 1)
    last_below = np.maximum.accumulate(np.where(above, -1, t))
    return [
        above.mean(axis=0),
        (above * excess).sum(axis=0) / count,
        (above * (t - t.mean()) / T).sum(axis=0) / count,
        (t - last_below).max(axis=0) / T,
    ]


def pool_images(
    images: np.ndarray,
    filters: np.ndarray,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    floor: float,
    threshold: float,
) -> np.ndarray:
    """Image filters: in each cell, the mean excess of the responses and of their negatives."""
    patches = sliding_window_view(images, filters.shape[:3], axis=(1, 2, 3))[:, 0]
    patches = patches - patches.mean(axis=(3, 4, 5), keepdims=True)
    patches = patches / np.sqrt(patches.var(axis=(3, 4, 5), keepdims=True) + floor)
    responses = np.tensordot(patches, filters, 3)
    excess = np.maximum(np.concatenate([responses, -responses], axis=3) - threshold, 0)
    means = [
        [cell.mean(axis=(1, 2)) for cell in np.split(strip, column_edges[1:-1], axis=2)]
        for strip in np.split(excess, row_edges[1:-1], axis=1)
    ]
    return np.moveaxis(np.array(means), 2, 0)


def describe_cells(means: np.ndarray, cells: int, mirrored: bool, softness: float) -> np.ndarray:
    """Roots of `pool_images` on a coarser grid, over their root mean square in each cell."""
    n, fine = means.shape[:2]
    # The last three axes are the sign, a filter or its mirror image, and the pair.
    blocks = means.reshape(n, cells, fine // cells, cells, fine // cells, 2, 2, -1)
    roots = np.sqrt(blocks.mean(axis=(2, 4)))
    if mirrored:
        roots = (roots[..., 0, :] + np.flip(roots[..., 1, :], axis=2)) / 2
    roots = roots.reshape(n, cells, cells, -1)
    return (roots / np.sqrt((roots**2).mean(axis=3, keepdims=True) + softness)).reshape(n, -1)


def interval_forms(
    series: np.ndarray, lengths: np.ndarray, spectra: np.ndarray, points: int
) -> np.ndarray:
    """Each series, its slope, its curvature and its spectrum, amid `points` equal stretches."""

    def read(x: np.ndarray, shift: int = 0) -> np.ndarray:
        t = np.arange(1, 2 * points, 2) * x.shape[1] // (2 * points)
        return x.take(t + shift, axis=1, mode="clip")

    own = [A[:, :T] for A, T in zip(series, lengths)]
    return np.array(
        [
            [read(x), read(x, 2) - read(x, -2), read(x, 1) + read(x, -1) - 2 * read(x), read(S)]
            for x, S in zip(own, spectra)
        ]
    )


def interval_quantiles(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """``counts[d]`` quantiles of each interval of 1 / 2^d of a row, every second less its mean."""
    found, T = [], rows.shape[1]
    for depth, count in reversed(list(enumerate(counts))):
        size, q = T // 2**depth, np.arange(count)
        ranks = q * (size - 1) // (count - 1) if count > 1 else [size // 2]
        for start in *range(0, T, size), *range(size // 2, T - size, size):
            x = np.sort(rows[:, start : start + size])
            found.append(x[:, ranks] - q % 2 * x.mean(axis=1, keepdims=True))
    return np.hstack(found)


def rank_features(features: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Three polynomials of each feature's rank, which is the mean of its ramps."""
    middles, slopes = knots
    u = ((features[:, None] - middles) * slopes).clip(-1, 1).mean(axis=1)
    return np.stack((u, 0.8 * u**2, u * (u**2 - 0.7)), axis=1)


def city_block(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The L1 distances between `rows` (n, d) and the columns of `columns` (d, m)."""
    return abs(rows[:, :, None] - columns).sum(axis=1)
