"""Trains the general network on simulated rooms alone. Its weights ship in this folder."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from edge_agent.forecasting.calendar import Calendar
from training.environment.examples import make_examples, series_of, with_outages
from training.environment.network import Weights, initial_weights
from training.environment.network_training import ROUND_ROWS, Schedule, descend
from training.environment.prior.chance import Chance
from training.environment.prior.rooms import NAMES, simulated_room
from training.environment.trained import Progress

SHIPPED = Path(__file__).with_name("weights.npz")
STEP_SHARES = {300: 0.72, 900: 0.05, 1_800: 0.03, 3_600: 0.2}
ROOMS, ORIGINS = 8_000, 128
ROUNDS = 3_200


def load_prior() -> Weights:
    with np.load(SHIPPED) as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


def simulated_rows(chance: Chance, steps_s: Iterable[int]) -> list[np.ndarray]:
    """`Examples.rows()` from a new room for each of `steps_s`, in half precision, without site features."""
    rooms = [_room_rows(chance, step_s) for step_s in steps_s]
    return [np.concatenate([room.pop(0) for room in rooms]) for _ in list(rooms[0])]


def _room_rows(chance: Chance, step_s: int) -> list[np.ndarray]:
    room = simulated_room(chance, step_s)
    seen = with_outages(room, chance, chance.random()) if chance.happens(0.25) else room
    origins = np.sort(chance.choice(np.arange(3, room.steps), ORIGINS, replace=False))
    examples = make_examples(
        [series_of(room, name) for name in NAMES], (), [(seen, origins)], room, Calendar()
    )
    *inputs, site, changes, weights = examples.rows()
    return [each.clip(-6e4, 6e4).astype(np.float16) for each in (*inputs, site[:, :0], changes, weights)]


def pretrain(out: Path, seed: int, effort: float, progress: Progress) -> None:
    chance, rooms = Chance(seed), max(round(ROOMS * effort), 1)

    def steps_s() -> Iterable[int]:
        for number in range(rooms):
            progress("Simulating rooms", 0.4 * number / rooms)
            yield int(chance.choice(list(STEP_SHARES), p=list(STEP_SHARES.values())))

    rows = simulated_rows(chance, steps_s())
    schedule = Schedule(rounds=max(round(ROUNDS * effort), 1), rate=1.5e-3, decay=0.12)
    done = iter(np.linspace(0.4, 1, schedule.rounds))

    def draw() -> list[np.ndarray]:
        progress("Training the LSTM", next(done))
        drawn = chance.integers(len(rows[0]), size=ROUND_ROWS)
        return [each.take(drawn, axis=0) for each in rows]

    weights = descend(initial_weights(chance, [each.shape[1:] for each in rows[:-2]]), schedule, draw)
    with out.open("wb") as file:
        np.savez_compressed(
            file, allow_pickle=False, **{name: each.astype(np.float16) for name, each in weights.items()}
        )
