"""How closely the whole daemon, between real servers, agrees with replay."""

import json
import math

import pandas as pd

from edge_agent.config import load_config
from edge_agent.control.settings import Plant
from edge_agent.core.times import iso
from edge_agent.forecasting.forecast import QUANTILES
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.serving import model_in
from tests.daemons import PLAN, write_config
from tests.servers import wait_for
from training.evaluation.replay import replay
from training.history.system import UNNAMED_ZONE, SystemHistory
from training.simulation.lockstep import daemon_in_lockstep

KEY = ["issued_at", "time", "channel"]


def readings_of(window):
    """One for each step, without the channels that it lacks."""
    return [
        {name: values[index] for name, values in window.series.items() if not math.isnan(values[index])}
        for index in range(window.steps)
    ]


def served_beside_replay(folder, broker, influxdb, bundle, history, start):
    """Publish a 5-minute history, stepwise from `start` on. Returns the plans, and the largest
    differences from replay of the forecasts in them and of those in InfluxDB."""
    loaded = load_bundle(bundle)
    timezone, zone = loaded.manifest.timezone, f'bundle = "{bundle}"'
    config = write_config(folder, broker, influxdb, step_s=300, timezone=timezone, zone=zone)
    plans, sent_until = [], history.start
    with daemon_in_lockstep(load_config(config), start) as daemon:
        for issued_at in range(start, history.end + 1, 300):
            daemon.report("hall", issued_at, readings_of(history.between(sent_until, issued_at)))
            sent_until = issued_at
            daemon.cycle(issued_at)
            plans.append(json.loads(daemon.received[PLAN]))
        newest = f"SELECT * FROM setpoint WHERE time = {history.end + 23 * 300}s"
        wait_for(lambda: influxdb.query(newest))
    model = model_in(loaded, UNNAMED_ZONE, Plant())
    expected = replay(
        loaded, SystemHistory.of_zone(history, loaded.calendar).of_forecaster(UNNAMED_ZONE, model), start
    )
    expected = expected.assign(**{key: expected[key].dt.strftime("%Y-%m-%dT%H:%M:%SZ") for key in KEY[:2]})
    published = [
        {"issued_at": plan["issued_at"], "channel": name, **step}
        for plan in plans
        for name, steps in plan["forecasts"].items()
        for step in steps
    ]
    written = [
        {"issued_at": row["issued_at"], "time": iso(row["time"]), "channel": name}
        | {quantile: row[f"{name}_{quantile}"] for quantile in QUANTILES}
        for row in influxdb.query("SELECT * FROM forecast") + influxdb.query("SELECT * FROM forecast_lead")
        for name in history.series
        if row[f"{name}_p50"] is not None
    ]
    assert len(published) == len(expected)
    return plans, _difference(published, expected), _difference(written, expected)


def _difference(rows, expected):
    served = pd.DataFrame(rows).set_index(KEY)[list(QUANTILES)]
    return float(
        abs(served.to_numpy() - expected.set_index(KEY).loc[served.index, list(QUANTILES)].to_numpy()).max()
    )
