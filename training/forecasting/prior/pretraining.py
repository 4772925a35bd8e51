"""Trains the general networks on simulated rooms alone. Their weights ship in this folder."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from edge_agent.core.calendar import Calendar
from training.forecasting.examples import INPUTS, make_examples, series_of, usable_origins, with_outages
from training.forecasting.network import Weights, initial_weights
from training.forecasting.network_training import ROUND_ROWS, descend
from training.forecasting.prior.chance import Chance
from training.forecasting.prior.rooms import NAMES, simulated_room
from training.forecasting.recipe import Schedule
from training.forecasting.trained import Progress, ticker

SHIPPED = Path(__file__).with_name("weights")
MEMBERS = 4  # from different starts, they err in different ways
STEP_SHARES = {300: 0.68, 900: 0.05, 1_800: 0.03, 3_600: 0.24}  # of the rooms, by step in seconds
ROOMS, ORIGINS = 10_000, 96
ROUNDS = 6_000


def load_prior(member: int, folder: Path = SHIPPED) -> Weights:
    with np.load(folder / f"{member}.npz") as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


def simulated_rows(
    seed: Sequence[int], steps_s: Sequence[int], tick: Callable[[], None] = lambda: None
) -> list[np.ndarray]:
    """`Examples.rows()` from a new room for each of `steps_s`, in half precision, without site features."""
    rows: list[np.ndarray] = []
    with ThreadPoolExecutor(2) as pool:
        rooms = pool.map(
            lambda number: _room_rows(Chance(*seed, number), steps_s[number]), range(len(steps_s))
        )
        for number, room in enumerate(rooms):
            rows = rows or [np.empty((len(steps_s), *each.shape), each.dtype) for each in room]
            for whole, each in zip(rows, room, strict=True):
                whole[number] = each
            tick()
    return [each.reshape(len(each) * each.shape[1], *each.shape[2:]) for each in rows]


def _room_rows(chance: Chance, step_s: int) -> list[np.ndarray]:
    room = simulated_room(chance, step_s)
    seen = with_outages(room, chance, chance.random()) if chance.happens(0.25) else room
    origins = np.sort(chance.choice(usable_origins(room, NAMES)[2:], ORIGINS))
    examples = make_examples(
        [series_of(room, name) for name in NAMES], (), [(seen, origins)], room, Calendar()
    )
    *inputs, site, changes, weights = examples.rows()
    return [each.clip(-6e4, 6e4).astype(np.float16) for each in (*inputs, site[:, :0], changes, weights)]


def pretrain(out: Path, seed: int, effort: float, progress: Progress) -> None:
    """Writes each member's weights into the folder `out`."""
    out.mkdir(parents=True, exist_ok=True)
    rooms, rounds = (max(round(each * effort), 1) for each in (ROOMS, ROUNDS))
    steps_s = Chance(seed).choice(list(STEP_SHARES), rooms, p=list(STEP_SHARES.values())).tolist()
    rows = simulated_rows((seed, 2), steps_s, ticker(progress, "Simulating rooms", 0, 0.3, rooms))
    tick = ticker(progress, "Training the LSTM", 0.3, 1, rounds * MEMBERS)

    def member(number: int) -> None:
        chance = Chance(seed, 3, number)

        def draw() -> list[np.ndarray]:
            tick()
            drawn = chance.integers(len(rows[0]), size=ROUND_ROWS)
            return [each.take(drawn, axis=0) for each in rows]

        weights = initial_weights(chance, [each.shape[1:] for each in rows[INPUTS]])
        weights = descend(weights, Schedule(rounds, rate=1.5e-3, decay=0.1), draw)
        halves = {name: each.astype(np.float16) for name, each in weights.items()}
        np.savez_compressed(out / f"{number}.npz", allow_pickle=False, **halves)

    with ThreadPoolExecutor(MEMBERS) as pool:
        list(pool.map(member, range(MEMBERS)))
