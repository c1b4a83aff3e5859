from collections.abc import Callable

import numpy as np

class Design:
    def __init__(
        self,
        samples: np.ndarray,
        weights: np.ndarray,
        rows: np.ndarray,
        starts: np.ndarray,
        poll: Callable[[], None],
    ) -> None: ...

class Flat(Design): ...
class Projected(Design): ...
