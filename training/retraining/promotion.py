"""Whether a newly trained bundle should replace the serving one."""

import numpy as np
import pandas as pd

from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import AIR
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import QUANTILES
from training.history.stuck import is_flat
from training.identification.comparison import Verdict

TRIAL_SHARE = 0.2
LONGEST_TRIAL_STEPS = 2_016  # a week of five-minute steps
MIN_GAIN = 0.01  # of the mean loss: less is noise, and not worth a change of model
MAX_LOSS = 0.10  # on any one channel
MIN_SHARE = 0.25  # of the best-covered channel's forecasts: a sensor added yesterday decides nothing
LEVELS = np.array([0.1, 0.5, 0.9])


def least_trial_steps(step_s: int) -> int:
    """A day, so that both rush hours and the night are in it; never under 48 steps or over 288."""
    return min(max(DAY_S // step_s, 48), 288)


def trial_start(history: Window, trained_until: int | None) -> int | None:
    """Where the data begins that neither model may train on, or None if there is too little of it.

    Steps with readings are counted, not time, so an outage does not leave an empty trial.
    """
    times = history.times[np.isfinite(history["temperature"])]
    least = least_trial_steps(history.step_s)
    wanted = max(least, min(int(TRIAL_SHARE * len(times)), LONGEST_TRIAL_STEPS))
    trial = times[-wanted:]
    trial = trial[trial >= (trained_until or 0)]
    return int(trial[0]) if least <= len(trial) < len(times) else None


def judge(candidate: pd.DataFrame, rival: pd.DataFrame, history: Window) -> Verdict:
    """Compare two replays by pinball loss, which scores the band as well as the median."""
    new, old = _losses(candidate, history), _losses(rival, history)
    counts = old.groupby("channel").size()
    new, old = new.align(old, join="inner", axis=0)
    shared = new.groupby("channel").size().reindex(counts.index, fill_value=0)
    if lost := counts.index[shared < 0.9 * counts].tolist():
        return Verdict(False, f"it leaves {', '.join(lost)} without forecasts")
    if new.empty:
        return Verdict(False, "no forecast of a channel that moves could be scored")
    ratios = (new.groupby("channel").mean() + 1e-6) / (old.groupby("channel").mean() + 1e-6)
    ratios = ratios[shared >= MIN_SHARE * shared.max()]
    change = ratios["pinball"].reindex(AIR).dropna() - 1
    figures = (
        f"loss {change.mean():+.1%} ({', '.join(f'{name} {part:+.1%}' for name, part in change.items())})"
    )
    if change.mean() > -MIN_GAIN:
        return Verdict(False, f"{figures}, short of the {MIN_GAIN:.0%} gain needed")
    if change.max() > MAX_LOSS:
        return Verdict(False, f"{figures}, but no channel may lose over {MAX_LOSS:.0%}")
    if ratios["median"].mean() >= 1:
        return Verdict(False, f"{figures}, but only by its bands, which the daemon calibrates anyway")
    return Verdict(True, figures)


def _losses(replay: pd.DataFrame, history: Window) -> pd.DataFrame:
    """The loss of each forecast of an air channel whose outcome was measured, unless all were the same."""
    replay = replay[replay["channel"].isin(AIR)]
    times = pd.to_datetime(replay["time"], utc=True).to_numpy("datetime64[s]").astype(np.int64)
    steps = (times - history.start) // history.step_s
    measured = np.full(len(replay), np.nan)
    for name in AIR:
        rows = (replay["channel"] == name).to_numpy() & (steps < history.steps)
        outcomes = history[name][steps[rows]]
        measured[rows] = np.nan if is_flat(outcomes) else outcomes
    errors = measured[:, None] - replay[list(QUANTILES)].to_numpy()
    loss = np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(axis=1)
    keys = pd.MultiIndex.from_frame(replay[["channel", "issued_at", "time"]].astype({"channel": str}))
    return pd.DataFrame({"pinball": loss, "median": np.abs(errors[:, 1])}, keys).dropna()
