"""The `source` of a forecast: its method, then whatever degrades it, as in "cascade:no-co2+gaps"."""

import numpy as np

from edge_agent.core.arrays import Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.window import Window
from edge_agent.forecasting.baseline import last_readings
from edge_agent.forecasting.lookback import reach_steps, take
from edge_agent.forecasting.models.manifest import Manifest

NO_BUNDLE = "baseline:no-bundle"
TOO_LITTLE_DATA = "baseline:too-little-data"
DEMOTED = "baseline:demoted"

MIN_STEPS = 3  # of the bundle's; with fewer a model has nothing to read
WATCHED_STEPS = 24
GAPPY_SHARE = 0.1


def sources(manifest: Manifest, window: Window, origins: Ints) -> list[str]:
    names = [series.name for series in (*manifest.targets, *manifest.inputs)]
    rows, count = np.array([window[name] for name in names]), len(manifest.targets)
    lost = np.isnan(last_readings(rows, origins, window.step_s))
    missing = np.isnan(take(rows, origins, np.arange(-WATCHED_STEPS, 0), WATCHED_STEPS))
    gappy = ((missing[..., -1] | (missing.mean(axis=-1) > GAPPY_SHARE)) & ~lost)[:count].any(axis=0)

    reach = reach_steps(window.step_s)
    counted = np.append(0, np.cumsum(~np.isnan(rows[:count]).all(axis=0)))
    measured_steps = counted[origins] - counted[np.maximum(origins - reach, 0)]
    starved = (measured_steps < MIN_STEPS * manifest.step_s // window.step_s) | lost[:count].all(axis=0)
    cold = measured_steps < min(DAY_S // window.step_s, DAY_S // 300)

    def label(i: int) -> str:
        causes = [f"no-{name}" for name, absent in zip(names, lost[:, i], strict=True) if absent]
        causes += ["cold-start"] if cold[i] else ["gaps"] if gappy[i] else []
        return f"{manifest.method}:{'+'.join(causes)}" if causes else manifest.method

    return [TOO_LITTLE_DATA if starved[i] else label(i) for i in range(len(origins))]
