"""Saving and loading fitted models. docs/model-file.md defines the format."""

import os
from typing import Any

from .._data.state import Inconsistent
from . import container, estimators, upgrades


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted csmat estimator to a file that every later release opens.

    The file appears at exactly ``path``, whole or not at all, and holds no pickle.

    Parameters
    ----------
    model : estimator
        One of csmat's six classifiers. A Series or DataFrame given as a cost loads as a dict, and
        a splitter or random generator as that parameter's default.
    path : str or PathLike
        The file to create or replace.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from csmat import MHKS
    >>> with TemporaryDirectory() as folder:
    ...     save(MHKS().fit([[0], [1], [4], [5]], ["a", "a", "b", "b"]), f"{folder}/model.csmat")
    ...     load(f"{folder}/model.csmat").predict([[4.5]]).tolist()
    ['b']
    """
    try:
        fields, arrays = estimators.describe(model)
        estimators.restore(fields, arrays)
    except Inconsistent as error:
        raise ValueError(f"This model is not saved, as it would not load: {error}.") from None
    container.write(path, fields, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator in a file from `save`. Nothing in the file is run as code.

    A ``ValueError`` says whether a refused file is truncated or damaged, not a csmat model,
    inconsistent, or from a newer csmat.
    """
    try:
        return estimators.restore(*upgrades.to_current(*container.read(path)))
    except Inconsistent as error:
        raise ValueError(f"{os.fspath(path)} is an inconsistent model file: {error}.") from None
