import numpy as np

from ._kernels.design import Design

class HoKashyap:
    @property
    def steps(self) -> int: ...
    @property
    def converged(self) -> bool: ...
    @property
    def signal(self) -> float: ...
    def __init__(
        self,
        design: Design,
        u: np.ndarray,
        row_penalty: float,
        column_penalty: float,
        rho: float,
        b0: float,
    ) -> None: ...
    def write_solution(self, out: np.ndarray) -> None: ...

def run(problems: list[HoKashyap], objectives: np.ndarray, tol: float) -> None: ...
