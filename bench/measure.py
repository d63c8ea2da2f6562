"""Timing, and printing what was measured."""

import json
import time
from collections.abc import Callable

REPEATS = 3
Figures = dict[str, float]


def report(name: str, **figures: float) -> None:
    print(json.dumps({"name": name} | {key: round(value, 2) for key, value in figures.items()}), flush=True)


def percentile_ms(seconds: list[float], share: float) -> float:
    return 1000 * sorted(seconds)[int(len(seconds) * share)]


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
