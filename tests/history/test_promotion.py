"""When a candidate is tried, and when it wins."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.synthetic import synthetic_history
from training.retraining.promotion import judge, trial_start

HISTORY = synthetic_history(10, channels=("temperature", "co2"), missing=0.1)


def off_by(**errors):
    """A replay whose forecasts miss by a fixed amount."""
    times = pd.to_datetime(HISTORY.times, unit="s", utc=True)
    parts = [
        pd.DataFrame({"issued_at": times, "time": times, "channel": name}).assign(
            **dict.fromkeys(("p10", "p50", "p90"), np.nan_to_num(HISTORY[name]) + error)
        )
        for name, error in errors.items()
    ]
    return pd.concat(parts)


@pytest.mark.parametrize(
    ("errors", "wins", "why"),
    [
        ({"temperature": 0.9, "co2": 90}, True, "loss -10.0%"),
        ({"temperature": 0.8, "co2": 105}, True, "co2 +5.0%"),
        ({"temperature": 1, "co2": 100}, False, "short of the 1% gain"),
        ({"temperature": 1.3, "co2": 50}, False, "no channel may lose"),
        ({"temperature": 0.1}, False, "leaves co2 without"),
    ],
)
def test_the_verdict(errors, wins, why):
    verdict = judge(off_by(**errors), off_by(temperature=1, co2=100), HISTORY)
    assert verdict.wins is wins
    assert why in verdict.why


def test_a_barely_measured_channel_decides_nothing():
    candidate, rival = (
        pd.concat([off_by(temperature=t), off_by(co2=c)[-9:]]) for t, c in ((0.5, 300), (1, 100))
    )
    assert judge(candidate, rival, HISTORY).wins


@given(st.integers(-100, HISTORY.steps + 100))
def test_the_trial_is_later_than_all_training_and_long_enough(trained_steps):
    trained_until = HISTORY.start + 300 * trained_steps
    start = trial_start(HISTORY, trained_until)
    later = np.isfinite(HISTORY.between(start or trained_until, HISTORY.end)["temperature"]).sum()
    assert (later < 288) if start is None else (start >= trained_until and 288 <= later <= 2_880 / 5)


def test_an_outage_does_not_empty_the_trial():
    with_outage = HISTORY.slid_to(HISTORY.end + 30 * 86_400, HISTORY.steps + 30 * 288)
    assert trial_start(with_outage, None) == trial_start(HISTORY, None) < HISTORY.end - 86_400


def test_narrower_bands_alone_do_not_win():
    candidate = off_by(temperature=1)
    rival = candidate.assign(p10=candidate["p10"] - 20, p90=candidate["p90"] + 20)
    assert "only by its bands" in judge(candidate, rival, HISTORY).why
