"""What each method's training hands to `fit`."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

from edge_agent.core.arrays import Floats, Ints
from edge_agent.forecasting.models.manifest import Series

Progress = Callable[[str, float], None]  # what is being done, and the share of the whole that is done


@dataclass(frozen=True)
class Trained:
    targets: tuple[Series, ...]
    inputs: tuple[Series, ...]
    network: bytes
    booster: str | None
    held_out: Ints  # origins
    bands: Floats  # (targets, held_out, leads, 3), by models that were not trained on those origins


def ticker(progress: Progress, stage: str, start: float, end: float, ticks: int) -> Callable[[], None]:
    """A function that moves the progress from `start` to `end` in `ticks` calls, from any thread."""
    counted = itertools.count()
    return lambda: progress(stage, start + (end - start) * next(counted) / ticks)
