"""A search for training samples in whatever a model stores, whichever code put them there."""

import gc
import json
from types import FunctionType, ModuleType

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dctn
from scipy.special import betainccinv

ALIKE = 0.9  # the correlation of a copy; a mean of five samples has 0.45 with each
CHANCE = 1e-6  # that one comparison of two sets of vectors finds a copy in noise
SHORTEST = 8  # vectors of fewer values are alike by chance
SIDES = 3, 5  # of patches


def reachable(root):
    """Every object that `root` keeps alive, short of classes and modules."""
    found, waiting = {}, [root]
    while waiting:
        item = waiting.pop()
        if id(item) in found or isinstance(item, type | ModuleType):
            continue
        found[id(item)] = item
        if isinstance(item, np.ndarray):
            waiting += [item.base, *(item.flat if item.dtype == object else ())]
        elif isinstance(item, FunctionType):
            waiting += [item.__closure__, item.__defaults__, item.__kwdefaults__]
        else:
            waiting += gc.get_referents(item)
            waiting += item if isinstance(item, dict) else ()  # the collector skips text keys
    return list(found.values())


def in_file(path):
    with np.load(path) as archive:
        members = dict(archive)
    return reachable([json.loads(members.pop("csmat.json")), members])


def arrays_among(objects):
    """Their arrays and lists of numbers, and one more array of all the loose numbers."""

    def is_number(item):
        return isinstance(item, float | np.floating)

    arrays = [item for item in objects if isinstance(item, np.ndarray) and item.dtype.kind in "iuf"]
    lists = [
        item for item in objects if isinstance(item, list | tuple) and all(map(is_number, item))
    ]
    return [np.array(item, float) for item in (*arrays, *lists, [*filter(is_number, objects)])]


def text_among(objects):
    arrays = [item for item in objects if isinstance(item, np.ndarray) and item.dtype.kind in "SU"]
    texts = [item for item in objects if isinstance(item, str | bytes)]
    return "\n".join(map(str, [*texts, *(array.tolist() for array in arrays)]))


def values_found(arrays, values):
    """Which of the `values` are stored, in either precision."""
    stored = np.concatenate([array.ravel() for array in arrays])
    return np.isin(values, stored) | np.isin(np.float32(values), stored)


def pieces_found(arrays, X):
    """{name of a piece: which samples have one that is stored}, up to centring and scaling."""
    X, found = X.astype(float), {}
    for name, pieces in _pieces(X):
        flat = _directions(pieces.reshape(-1, pieces.shape[2]))
        for vectors in _readings(arrays, flat.shape[1], X.mean(axis=0)):
            by_chance = betainccinv(0.5, flat.shape[1] / 2 - 1, CHANCE / len(flat) / len(vectors))
            matches = abs(flat @ _directions(vectors).T).max(axis=1) > max(ALIKE, by_chance**0.5)
            if matches.any():
                found[name] = found.get(name, False) | matches.reshape(len(pieces), -1).any(axis=1)
    return found


def _pieces(X):
    """Names, and arrays of (samples, pieces, values)."""
    n, centred = len(X), X - X.mean(axis=0)
    found = [("sample", centred), ("sample", _standard(X))]
    found += [("sample", _standard(dctn(X, axes=axes, norm="ortho"))) for axes in _axes(X)]
    found = [(name, pieces.reshape(n, 1, -1)) for name, pieces in found]
    found.append(("feature", X.reshape(n, -1).T[:, None]))
    if X.ndim > 2:
        for lines in centred, centred.swapaxes(-1, -2):
            found.append(("row", lines.reshape(n, -1, lines.shape[-1])))
        planes = X.reshape(n, -1, *X.shape[-2:])
        for side in (side for side in SIDES if side <= min(X.shape[-2:])):
            size = planes.shape[1], side, side
            patches = sliding_window_view(planes, size, axis=(1, 2, 3))
            found.append(("patch", patches.reshape(n, -1, np.prod(size))))
    return [(name, pieces) for name, pieces in found if pieces.shape[2] >= SHORTEST]


def _axes(X):
    """Those along which a model may keep the cosine transform instead."""
    return [(-1,), (-2,), (-2, -1)] if X.ndim > 2 else []


def _readings(arrays, length, mean):
    """Every way to cut an array into vectors of that length along neighbouring axes."""
    for array in arrays:
        array = array.clip(-1e30, 1e30)
        for first, last in zip(*np.triu_indices(array.ndim + 1, 1)):
            if array.size and np.prod(array.shape[first:last]) == length:
                inner = int(np.prod(array.shape[last:]))
                vectors = array.reshape(-1, length, inner).swapaxes(1, 2).reshape(-1, length)
                yield vectors
                if length == mean.size:
                    yield vectors - mean.ravel()
                if len(vectors) >= SHORTEST:
                    yield _standard(vectors)


def _standard(X):
    spreads = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(spreads > 0, spreads, 1)


def _directions(vectors):
    centred = np.nan_to_num(vectors - vectors.mean(axis=1, keepdims=True))
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300)
