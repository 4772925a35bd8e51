"""The whole daemon on a hand-driven clock, between real servers, and its agreement with replay."""

import math
import sqlite3
import threading
from contextlib import closing, contextmanager

import pandas as pd

from edge_agent.config import load_config
from edge_agent.core.times import iso
from edge_agent.daemon.service import Daemon
from edge_agent.forecasting.forecast import QUANTILES
from edge_agent.forecasting.models.bundle import load_bundle
from tests.daemons import PLAN, Peer, write_config
from tests.offline import HandClock
from tests.servers import wait_for
from training.evaluation.replay import replay

KEY = ["issued_at", "time", "channel"]


class Lockstep:
    def __init__(self, config, peer, clock):
        self.peer, self.clock = peer, clock
        self._store, self._sent = config.station.state_dir / "store.sqlite3", 0

    def send(self, readings):
        """Publish to the hall, and wait until all are stored."""
        for reading in readings:
            self.peer.publish("sensors/hall", reading, wait=False)
        self._sent += len(readings)
        with closing(sqlite3.connect(self._store)) as sql:
            wait_for(lambda: sql.execute("SELECT count(*) FROM readings").fetchone()[0] >= self._sent)

    def plan(self):
        """Wait for the plan of the step that the clock is in."""
        issued_at = iso(self.clock.now() // 300 * 300)
        return wait_for(
            lambda: next((p for p in self.peer.seen[PLAN][-1:] if p["issued_at"] == issued_at), None)
        )


@contextmanager
def lockstep(config_path, broker, now):
    config, clock = load_config(config_path), HandClock(now)
    daemon = Daemon(config, clock)
    thread = threading.Thread(target=daemon.run)
    with Peer(broker) as peer:
        thread.start()
        try:
            wait_for(lambda: peer.seen[PLAN])
            yield Lockstep(config, peer, clock)
        finally:
            daemon.stop()
            thread.join()


def readings_of(window):
    rows = (
        {name: values[index] for name, values in window.series.items() if not math.isnan(values[index])}
        for index in range(window.steps)
    )
    return [row | {"time": time} for row, time in zip(rows, window.times.tolist(), strict=True) if row]


def served_beside_replay(folder, broker, influxdb, bundle, history, start):
    """Publish a 5-minute history, stepwise from `start` on. Returns the plans, and the largest
    differences from replay of the forecasts in them and of those in InfluxDB."""
    loaded = load_bundle(bundle)
    timezone, zone = loaded.manifest.timezone, f'bundle = "{bundle}"'
    config = write_config(folder, broker, influxdb, step_s=300, timezone=timezone, zone=zone)
    plans, sent_until = [], history.start
    with lockstep(config, broker, start - 290) as run:
        for issued_at in range(start, history.end + 1, 300):
            run.send(readings_of(history.between(sent_until, issued_at)))
            sent_until = issued_at
            run.clock.advance(300)
            plans.append(run.plan())
        newest = f"SELECT * FROM setpoint WHERE time = {history.end + 23 * 300}s"
        wait_for(lambda: influxdb.query(newest))
    expected = replay(loaded, history, start)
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
