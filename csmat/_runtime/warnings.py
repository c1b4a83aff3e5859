"""Warnings that point at the user's line, however deep in csmat they arise."""

import sys
import traceback
import warnings

MOST_LISTED = 5


def listed(items: list) -> str:
    """The first few, for a message."""
    return ", ".join(map(repr, items[:MOST_LISTED])) + ", ..." * (len(items) > MOST_LISTED)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into csmat."""
    modules = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())
    ]
    # The outermost frame of ours counts, since a cached property or a decorator may lie between.
    ours = [depth for depth, name in enumerate(modules) if str(name).partition(".")[0] == "csmat"]
    warnings.warn(message, category, stacklevel=ours[-1] + 2)
