"""What the benchmark scripts share: a timer, a fresh process, peak memory and Markdown tables."""

import multiprocessing
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

Result = TypeVar("Result")


def best_time(call: Callable[[], object], repeats: int = 5, budget: float = 1.0) -> float:
    """The shortest of up to `repeats` calls, in seconds. None starts after `budget` seconds."""
    times: list[float] = []
    while not times or (len(times) < repeats and sum(times) < budget):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)


class Process:
    """A fresh interpreter, which shares no BLAS threads or memory with the others.

    Functions must be importable, so a script needs its ``__main__`` guard. Warnings are off.
    """

    def __init__(self) -> None:
        self.pool: Any = None

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *error: object) -> None:
        if self.pool is not None:
            self.pool.terminate()
            self.pool = None

    def run(
        self, function: Callable[..., Result], *arguments: Any, limit: float | None = None
    ) -> Result | None:
        """The result, or None after `limit` seconds, when the next call gets a new process."""
        if self.pool is None:
            context = multiprocessing.get_context("spawn")
            self.pool = context.Pool(1, warnings.simplefilter, ("ignore",))
            self.pool.apply(id, (function,))  # imports its module before the clock starts
        try:
            return self.pool.apply_async(function, arguments).get(limit)
        except multiprocessing.TimeoutError:
            self.__exit__()
            return None


def in_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """One call in a `Process` of its own."""
    with Process() as process:
        return process.run(function, *arguments)


def extra_memory(call: Callable[[], object]) -> float:
    """By how many MiB the call's peak resident memory exceeds that at its start. Linux only."""

    def status(field: str) -> float:
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


def duration(seconds: float) -> str:
    """Three digits and a unit."""
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table, each row printed as soon as it is ready."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
