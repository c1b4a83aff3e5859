"""Pictures of models and costs. They need Matplotlib, which the extra ``plot`` installs.

Each function draws on ``ax``, or on a new figure sized for its content, and returns the axes.
"""

from ._curves import convergence, cost_curve
from ._explanation import explanation
from ._outcomes import confusion, recalls
from ._weights import weights

__all__ = ["confusion", "convergence", "cost_curve", "explanation", "recalls", "weights"]
