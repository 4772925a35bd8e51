"""Reading what the agent has written to InfluxDB."""

import json
import re
import time
from datetime import datetime

import numpy as np
import pytest

from edge_agent.config import load_config
from edge_agent.core.errors import HistoryError
from edge_agent.links.influx import Influx, InfluxError, Refused
from tests.history.samples import START, saved
from tests.offline import Rig
from tests.servers import InfluxDB
from training.history.load import load_history
from training.history.options import Source

ZONE = "候车厅 'A', \"east\"; DROP"


def config_for(folder, url):
    return saved(
        folder,
        '[station]\nname = "qinghe"\ntimezone = "Asia/Shanghai"\n[mqtt]\nurl = "mqtt://127.0.0.1"\n'
        f'[influxdb]\nurl = "{url}"\nbucket = "station"\n'
        + "".join(f'[[zones.{json.dumps(zone)}.sensors]]\ntopic = "t"\n' for zone in (ZONE, "hall", "new")),
        "station.toml",
    )


def test_one_zone_is_read_in_pages_from_a_server_that_caps_its_answers(tmp_path):
    tag = ZONE.replace(" ", "\\ ").replace(",", "\\,")
    lines = [
        f"reading,station={station},zone={zone} temperature={level + step / 1000},co2_count=5i "
        f"{(START + 300 * step) * 1000}"
        for station, zone, level in (("qinghe", tag, 20), ("qinghe", "hall", 30), ("other", tag, 10))
        for step in range(700)
        if step != 5
    ]
    lines.append(f"reading,station=qinghe,zone={tag} temperature=25 4070908800000")  # a clock set to 2099
    with InfluxDB(tmp_path / "influxdb", "max-row-limit = 250") as server:
        server.query("CREATE DATABASE station")
        config = config_for(tmp_path, server.url)
        Influx(load_config(config).influxdb).write("\n".join(lines).encode(), Refused())
        window = load_history([], config=config, zone=ZONE).window
        with pytest.raises(HistoryError, match="no readings of station 'qinghe', zone 'new'"):
            load_history([], config=config, zone="new")
    expected = np.where(np.arange(700) == 5, np.nan, 20 + np.arange(700) / 1000)
    assert (window.start, window.step_s, list(window.series)) == (START, 300, ["temperature"])
    np.testing.assert_array_equal(window["temperature"], expected)
    with pytest.raises(HistoryError, match="run the agent first"):
        load_history([], config=config, zone="hall", source=Source.STORE)


@pytest.mark.parametrize(("days", "kept"), [([-3, -2, 20, 21, 22], 2), ([-1, 0, 1, 2, 3], 5), ([9, 20], 2)])
def test_stored_days_after_a_leap_into_the_future_are_dropped(tmp_path, days, kept):
    """Without a leap from the past, it may be this machine's clock that is wrong."""
    rig = Rig(tmp_path)
    for day in days:
        rig.clock.origin = (time.time() // 86_400 + day) * 86_400
        rig.restart()
        for _ in range(3):
            rig.step({"temperature": 21})
    window = load_history([], config=tmp_path / "station.toml").window
    assert len(set(window.times[np.isfinite(window["temperature"])] // 86_400)) == kept


def test_a_server_that_limits_a_querys_files_is_read_in_shorter_spans(tmp_path, influxdb, monkeypatch):
    """InfluxDB 3 Core's two refusals are laid over the real server's answers."""
    times, query = START + 3_600 * np.arange(24 * 9), Influx.query

    def as_core(influx, text, params):
        assert all(isinstance(value, str) for value in params.values())
        start, end = (datetime.fromisoformat(each).timestamp() for each in re.findall(r"'(\d{4}-.*?)'", text))
        if ((times >= start) & (times < end)).sum() > 72:
            raise InfluxError("Query would scan 432 Parquet files, exceeding the file limit")
        return query(influx, text, params)

    config = config_for(tmp_path, influxdb.url)
    lines = [f"reading,station=qinghe,zone=hall temperature={20 + each % 7} {each * 1000}" for each in times]
    Influx(load_config(config).influxdb).write("\n".join(lines).encode(), Refused())
    monkeypatch.setattr(Influx, "query", as_core)
    temperature = load_history([], config=config, zone="hall").window["temperature"]
    assert temperature[np.isfinite(temperature)].tolist() == (20 + times % 7).tolist()
