"""Prediction methods that answer a Dask array with a lazy one. Only then is Dask imported."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, TypeVar, cast

from .._data.validation import is_lazy

Method = TypeVar("Method", bound=Callable[..., Any])


def chunkwise(method: Method) -> Method:
    """For a method(self, X, ...) whose result has a row for each sample, whatever its batch."""

    @wraps(method)
    def dispatch(model: Any, X: Any, *others: Any, **options: Any) -> Any:
        if not is_lazy(X):
            return method(model, X, *others, **options)
        from .lazy import lazily

        given = signature(method).bind(model, X, *others, **options).arguments
        return lazily(model, method.__name__, X, dict(list(given.items())[2:]))

    return cast(Method, dispatch)
