"""One file per kind of candidate. The longest to run come first."""

from . import (
    covariance,
    distances,
    image_filters,
    intervals,
    linear,
    quadratic,
    retired,
    spectrum,
    time_filters,
    trees,
)

KINDS = [
    image_filters.KIND,
    time_filters.KIND,
    trees.KIND,
    covariance.KIND,
    linear.KIND,
    intervals.KIND,
    distances.KIND,
    spectrum.KIND,
    quadratic.KIND,
    retired.KIND,
]
