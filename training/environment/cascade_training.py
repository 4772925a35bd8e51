"""Trains the default method.

Each network leaves out one fold of the history and forecasts it, so LightGBM learns from honest
errors. The networks' mean is served, so every row still shapes the model, the newest included.
"""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from edge_agent.forecasting import cascade
from edge_agent.forecasting.calendar import Calendar
from edge_agent.forecasting.features import Features
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.runtime import Booster
from edge_agent.sensing.channels import CHANNELS
from edge_agent.sensing.window import Window
from training.environment.boosting import train_booster
from training.environment.examples import make_examples, series_of, usable_origins
from training.environment.export import check_parity, export_cascade
from training.environment.network_training import predict, train_network
from training.environment.trained import Progress, Trained

MEMBERS = 4
ROUNDS = 150
MOST_EXAMPLES = 200_000
HELD_OUT_SHARE = 0.15


def train_cascade(
    history: Window, names: Sequence[str], calendar: Calendar, seed: int, effort: float, progress: Progress
) -> Trained:
    progress("Describing the history", 0)
    step_s = history.step_s
    targets = tuple(series_of(history, name) for name in names)
    inputs = tuple(series_of(history, name) for name in CHANNELS if history.has(name) and name not in names)
    most = int(MOST_EXAMPLES * min(effort * 4, 1)) // len(names) + 500
    origins = np.sort(np.random.default_rng(seed).permutation(usable_origins(history, names))[:most])
    examples = make_examples(targets, inputs, history, history, calendar, origins)
    every = np.arange(len(origins))
    first_held = int(len(origins) * (1 - HELD_OUT_SHARE))
    folds = np.where(every < first_held, 1 + every * 24 // first_held % (MEMBERS - 1), 0)
    folds[(origins > origins[first_held] - horizon_steps(step_s))] = 0
    rounds, counter = max(round(ROUNDS * effort), 2), itertools.count(1)

    def member(fold: int):  # type: ignore[no-untyped-def]
        def done() -> None:
            progress("Training the LSTM", 0.1 + 0.7 * next(counter) / (rounds * MEMBERS))

        return train_network(examples, every[folds != fold], rounds, (seed, fold), done)

    members = [member(0)]
    with ThreadPoolExecutor(2) as pool:
        members += pool.map(member, range(1, MEMBERS))
    first = np.zeros((*examples.changes.shape, 3), np.float32)
    for fold, weights in enumerate(members):
        if (folds == fold).any():
            first[folds == fold] = predict(weights, examples, every[folds == fold])
    progress("Training LightGBM", 0.8)
    booster = train_booster(examples, first, every[folds != 0], step_s, effort, seed)
    held = every[first_held:]
    features = Features(*(each[held] for each in vars(examples.features).values()))
    final = cascade.corrected(Booster(booster), features, first[held], step_s)
    sample = [each[-1] for each in cascade.network_inputs(features)]
    graph = export_cascade(members, [each.shape[1:] for each in sample])
    check_parity(
        graph, sample, np.mean([predict(weights, examples, every[-1:])[0] for weights in members], axis=0)
    )
    return Trained(
        targets,
        inputs,
        graph,
        booster,
        origins[held],
        cascade.to_bands(tuple(names), features, final, step_s),
    )
