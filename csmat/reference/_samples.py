"""What is found in the samples themselves: wild values, smoothness, copies and overlaps."""

import numpy as np


def out_of_bounds(A: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Which samples have a NaN, or a value outside its row's interval."""
    low, high = bounds[:, :, None]
    return ~((low <= A) & (high >= A)).all(axis=(1, 2))


def neighbour_sums(lines: np.ndarray) -> np.ndarray:
    """(n, 2): the sums of squares and of neighbours' products, of lines less their means."""
    x = lines - lines.mean(axis=2, keepdims=True, dtype=float)
    return np.column_stack(((x**2).sum(axis=(1, 2)), (x[..., 1:] * x[..., :-1]).sum(axis=(1, 2))))


def fingerprints(rows: np.ndarray) -> np.ndarray:
    """The sum over each row of a hash of each value and its place."""
    places = np.arange(rows.shape[1], dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return _mix(_mix((rows.astype(float) + 0.0).view(np.uint64) + places)).sum(axis=1)


def bends(series: np.ndarray) -> np.ndarray:
    """For series (n, lanes, steps): a hash of the rounded ratios of successive changes."""
    changes = np.diff(series.astype(float)).astype(np.float32)
    before, after = changes[..., :-1], changes[..., 1:]
    rounded = ((after / np.where(before == 0, 1, before)).view(np.uint32) + 0x2B67) >> 16
    symbols = np.where(after == 0, 2 * (before != 0), np.where(before == 0, 1, rounded))
    total = np.zeros_like(rounded[:, 0])
    for lane in symbols.astype(np.uint32).swapaxes(0, 1):
        total = total * np.uint32(0x01000193) + lane
    return total


def anchors(symbols: np.ndarray, span: int, shift: int) -> dict[int, int]:
    """{place: hash} for one row: of every `span` words in a row, the last with the least hash."""
    mixed, length = _mix(symbols.astype(np.uint64)).tolist(), -(-64 // shift)
    words = {}
    for t in range(length - 1, len(symbols)):
        if symbols[t] != symbols[t - 1]:
            rolling = sum(mixed[t - back] << (shift * back) for back in range(length)) % 2**64
            words[t] = int(_mix(np.array([rolling], np.uint64))[0])
    found = {}
    for start in range(length - 1, len(symbols) - span + 1):
        if inside := [t for t in reversed(range(start, start + span)) if t in words]:
            best = min(inside, key=words.__getitem__)
            found[best] = words[best]
    return found


def _mix(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))
