"""Simulated sites as rows to train on, for the two-hour network and for the two-day one.

A site is a room of rooms.py or a hall of halls.py. Its seed alone fixes it. Rows are the network's inputs,
the labels and their weights, in half precision.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from edge_agent.core.calendar import Calendar
from edge_agent.forecasting.days_ahead.features import HOUR_S, build_features
from training.forecasting.days_ahead.examples import MIN_SEEN_H, balanced, labels, random_leads
from training.forecasting.examples import make_examples, series_of, usable_origins, with_outages
from training.forecasting.prior.chance import Chance
from training.forecasting.prior.halls import simulated_hall
from training.forecasting.prior.rooms import simulated_room

Rows = list[np.ndarray]

HALL_SHARE = 0.6
STEP_SHARES = {300: 0.62, 900: 0.05, 1_800: 0.03, 3_600: 0.3}  # of the sites, by step in seconds
ORIGINS = 128  # of each site
DAYS_ORIGINS, LEADS_AN_ORIGIN = 768, 6  # of all the series of a site together


def two_hour_rows(seed: Sequence[int], step_s: int | None = None) -> Rows:
    """`Examples.rows()` without site features. The step is drawn from STEP_SHARES unless it is given."""
    chance = Chance(*seed)
    step_s = step_s or int(chance.choice(list(STEP_SHARES), p=list(STEP_SHARES.values())))
    if chance.happens(HALL_SHARE):
        days = int(chance.choice([10, 20, 36])) * (2 if step_s > 900 else 1)
        site = simulated_hall(chance, step_s, days, station_share=0.35 if step_s == 300 else 0.85)
        names = ["temperature", "humidity", "co2", "pm25"]
        if chance.happens(0.15):
            names[1:3] = "heat_load", "co2_load"
    else:
        site = simulated_room(chance, step_s)
        names = list(site.series)
    seen = with_outages(site, chance, chance.random()) if chance.happens(0.25) else site
    chosen = np.sort(chance.choice(usable_origins(site, names)[2:], ORIGINS))
    examples = make_examples(
        [series_of(site, name) for name in names], (), [(seen, chosen)], site, Calendar()
    )
    *inputs, own_features, changes, weights = examples.rows()
    return _halves(*inputs, own_features[:, :0], changes, weights)


def two_day_rows(seed: Sequence[int]) -> Rows:
    chance = Chance(*seed)
    if chance.happens(0.75):
        site = simulated_hall(chance, HOUR_S, int(chance.choice([20, 60, 60])), station_share=0.85)
    else:
        site = simulated_room(chance, HOUR_S)
    names, count = list(site.series), DAYS_ORIGINS // len(site.series)
    seen = with_outages(site, chance, chance.random() / 2) if chance.happens(0.25) else site
    origins = np.sort(chance.integers(MIN_SEEN_H, site.steps - 24, count))
    leads = random_leads(count, LEADS_AN_ORIGIN, chance)
    features = build_features(names, seen, Calendar(), origins, leads)
    z, sizes = labels(names, site, origins, leads, features)
    return _halves(*features.inputs, z.reshape(-1, 1), balanced(z, sizes).reshape(-1, 1))


def gathered(sites: Iterable[Rows], count: int) -> Rows:
    """The rows of `count` sites. They are filled in place, as concatenating would hold everything twice."""
    rows: Rows = []
    for number, site in enumerate(sites):
        rows = rows or [np.empty((count, *each.shape), each.dtype) for each in site]
        for whole, each in zip(rows, site, strict=True):
            whole[number] = each
    return [each.reshape(len(each) * each.shape[1], *each.shape[2:]) for each in rows]


def _halves(*arrays: np.ndarray) -> Rows:
    return [each.clip(-6e4, 6e4).astype(np.float16) for each in arrays]
