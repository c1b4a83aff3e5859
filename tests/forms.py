"""One small two-class problem in every form of sample. Class "b" is higher on its first channel."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr

N = 48
_rng = np.random.default_rng(0)
y = np.resize(["a", "b"], N)
SIGNALS = _rng.normal(size=(N, 3, 16))
SIGNALS[y == "b", 0] += 2
SERIES = [signal[:, :length] for signal, length in zip(SIGNALS, _rng.integers(8, 17, N))]
PADDED = np.array(
    [np.pad(x, [(0, 0), (0, 16 - x.shape[1])], constant_values=np.nan) for x in SERIES]
)
PHOTOS = _rng.integers(150, size=(N, 9, 10, 3), dtype=np.uint8)
PHOTOS[y == "b", :, :, 0] += 90
TABLE = pd.DataFrame(
    {
        "level": SIGNALS[:, 0].mean(axis=1),
        "count": _rng.integers(9, size=N),
        "age": np.where(_rng.random(N) < 0.2, np.nan, _rng.normal(40, 9, N)),
        "home": _rng.choice(np.array(["own", "rent", None]), N),
    },
    index=np.arange(N) + 100,
)
CUBE = xr.DataArray(SIGNALS, dims=["trial", "axis", "time"], coords={"axis": list("xyz")})

FORMS = {
    "numbers": SIGNALS[:, 0, :5],
    "pandas": TABLE,
    "polars": pl.from_pandas(TABLE),
    "arrow": pa.Table.from_pandas(TABLE, preserve_index=False),
    "rows with text": TABLE.to_numpy().tolist(),
    "signals": SIGNALS,
    "masked": np.ma.masked_less(SIGNALS, -1.8),
    "grey": PHOTOS[..., :1],
    "colour last": PHOTOS,
    "colour first": PHOTOS.transpose(0, 3, 1, 2),
    "unequal": SERIES,
    "unequal single": [x[0] for x in SERIES],
    "padded": PADDED,
    "equal frames": [pd.DataFrame(x.T, columns=list("xyz")) for x in SIGNALS],
    "unequal frames": [pd.DataFrame(x.T, columns=list("xyz")) for x in SERIES],
    "xarray": CUBE.transpose("trial", "time", "axis"),
    "record": TABLE.drop(columns="level").assign(beat=SERIES, photo=list(PHOTOS)),
    "series columns": pd.DataFrame(
        {name: [pd.Series(x[at]) for x in SERIES] for at, name in enumerate("xyz")}
    ),
    "polars lists": pl.DataFrame({"count": TABLE["count"], "beat": [x.tolist() for x in SERIES]}),
}


def flat(held):
    """All the numbers in a container, in its own order."""
    if hasattr(held, "to_pandas") and not hasattr(held, "coords"):
        held = held.to_pandas()
    if isinstance(held, list) or (np.ndim(held) and np.asarray(held).dtype == object):
        return np.concatenate([flat(item) for item in getattr(held, "values", held)])
    return np.ravel(held)
