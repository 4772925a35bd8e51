"""Trains the general networks on simulated sites alone. Their weights ship in this folder.

Sites are simulated on every core. JAX then trains on a GPU if it finds one, and otherwise on the CPU.
"""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from training.forecasting import network
from training.forecasting.days_ahead import network as days_network
from training.forecasting.network import Weights
from training.forecasting.network_training import ROUND_STEPS, Forward, descend
from training.forecasting.prior.chance import Chance
from training.forecasting.prior.sites import Rows, gathered, two_day_rows, two_hour_rows
from training.forecasting.recipe import Schedule
from training.forecasting.trained import Progress, ticker

SHIPPED = Path(__file__).with_name("weights")
BATCH, MIN_BATCH = 4_096, 16
RATE, DECAY = 3e-3, 0.05


@dataclass(frozen=True)
class General:
    """One kind of general network. Its members start apart, and so they err in different ways."""

    name: str
    members: int
    sites: int
    rounds: int
    rows_of: Callable[[Sequence[int]], Rows]
    initial_weights: Callable[[np.random.Generator, Sequence[tuple[int, ...]]], Weights]
    forward: Forward

    def load(self, folder: Path = SHIPPED) -> list[Weights]:
        """Each member's weights."""
        return [_stored(folder / f"{self.name}-{member}.npz") for member in range(self.members)]


def _stored(path: Path) -> Weights:
    with np.load(path) as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


TWO_HOURS = General("two-hours", 4, 16_000, 1_200, two_hour_rows, network.initial_weights, network.forward)
TWO_DAYS = General(
    "two-days", 2, 6_000, 3_000, two_day_rows, days_network.initial_weights, days_network.forward
)


def pretrain(out: Path, seed: int, effort: float, progress: Progress) -> None:
    """Writes each member's weights into the folder `out`."""
    out.mkdir(parents=True, exist_ok=True)
    for general, start in ((TWO_HOURS, 0.0), (TWO_DAYS, 0.5)):
        sites, rounds = (max(round(each * effort), 1) for each in (general.sites, general.rounds))
        rows = simulated(
            general, sites, seed, ticker(progress, "Simulating sites", start, start + 0.2, sites)
        )
        tick = ticker(progress, "Training the networks", start + 0.2, start + 0.5, rounds * general.members)
        batch = max(round(BATCH * min(effort, 1)), MIN_BATCH)
        for member in range(general.members):
            weights = trained(general, rows, rounds, batch, tick, Chance(seed, 3, member))
            halves = {name: each.astype(np.float16) for name, each in weights.items()}
            np.savez_compressed(out / f"{general.name}-{member}.npz", allow_pickle=False, **halves)
        del rows


def simulated(general: General, sites: int, seed: int, tick: Callable[[], None]) -> list[jax.Array]:
    def each_site() -> Iterator[Rows]:
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            for rows in pool.map(general.rows_of, [(seed, 2, site) for site in range(sites)], chunksize=8):
                tick()
                yield rows

    return [jax.device_put(each) for each in gathered(each_site(), sites)]


def trained(
    general: General,
    rows: Sequence[jax.Array],
    rounds: int,
    batch: int,
    tick: Callable[[], None],
    chance: Chance,
) -> Weights:
    def draw() -> list[jax.Array]:
        tick()
        drawn: list[jax.Array] = _taken(rows, chance.integers(len(rows[0]), size=ROUND_STEPS * batch))
        return drawn

    weights = general.initial_weights(chance, [each.shape[1:] for each in rows[:-2]])
    return descend(general.forward, weights, Schedule(rounds, RATE, DECAY), draw)


@jax.jit
def _taken(rows: Sequence[jax.Array], chosen: jax.Array) -> list[jax.Array]:
    return [each[chosen] for each in rows]
