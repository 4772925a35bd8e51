"""`edge-agent explain` tells a past cycle from the store."""

import pytest

from edge_agent.config import load_config
from edge_agent.core.errors import UserError
from edge_agent.core.times import iso
from edge_agent.diagnostics.explain import explanation
from edge_agent.operating.when import past_time
from tests.daemon.test_systems import NOON, last, rig_with_model, step
from tests.daemons import EVENTS, edge_agent
from tests.offline import START, Rig

ACTIVE = 'mode = "active"\ninhibit = [{ topic = "fire" }]'
AIR = {"temperature": 24.5, "co2": 1_300}
OBEYED = {"heating_setpoint": 18, "cooling_setpoint": 26, "ventilation": 1}


def told(rig, at, *places):
    return " ".join(explanation(rig.config, at, places).split())


def active_rig(folder, **config):
    rig = Rig(folder, zone=ACTIVE, **config)
    rig.send(b"0", "fire")
    rig.step(AIR)
    return rig


@pytest.mark.parametrize(
    ("read_back", "verdict"),
    [
        (OBEYED, "The plant obeyed: it read back heating to 18.0 °C, cooling to 26.0 °C and 100% fresh air."),
        (OBEYED | {"ventilation": 0.3}, "The plant did not obey: it read back 30% fresh air."),
        ({}, "Whether the plant obeyed is not known"),
    ],
)
def test_it_tells_what_was_seen_expected_and_commanded_why_and_with_what_result(tmp_path, read_back, verdict):
    rig = active_rig(tmp_path)
    for _ in range(14):
        rig.step({"temperature": 25, "co2": 900} | read_back)
    text = told(rig, START + 420)
    assert text.startswith(
        "hall, Mon 2026-07-13 08:05 - The agent saw 24.5 °C and 1,300 ppm of CO2. For 09:05"
    )
    assert "It turned out to be 25.0 °C and 900 ppm of CO2." in text
    assert "It commanded heating to 18.0 °C, cooling to 26.0 °C and 100% fresh air." in text
    assert "The CO2 limit was 1,000 ppm." in text and verdict in text


def test_it_tells_of_events_releases_and_a_stopped_agent(tmp_path):
    rig = active_rig(tmp_path, mqtt="accept_events = true")
    rig.send({"id": "fair", "start": iso(START + 3_600), "end": iso(START + 7_200), "band": [20, 24]}, EVENTS)
    rig.step(AIR)
    rig.clock.advance(60)
    rig.send(b"1", "fire")
    rig.step(AIR)
    text = told(rig, START + 600)
    assert "From 09:00 it was to be open, with a band of 20 to 24 °C. There was event fair" in text
    assert "At 08:11 it released the plant: inhibited by fire." in text and "obey" not in text
    assert "on its own control. - The reason was: inhibited by fire." in told(rig, START + 900)
    assert "No cycle had been recorded since Mon 2026-07-13 08:15" in told(rig, START + 7_200)
    assert "The oldest cycle that is kept is of Mon 2026-07-13 08:05" in told(rig, START)
    with pytest.raises(UserError, match="use one of hall"):
        told(rig, START, "hal")


def test_it_quotes_the_prices_and_covers_shared_plant(tmp_path):
    rig = rig_with_model(tmp_path)
    path = tmp_path / "station.toml"
    path.write_text(
        path.read_text().replace("demand = []", 'periods = [{ hours = ["13:00-19:00"], per_kwh = 2 }]')
    )
    rig.reload(load_config(path))
    rig.tick()
    step(rig)
    assert "A kWh cost 0.2, against 2 from Tue 13:00." in told(rig, NOON)
    water = last(rig, "cold")["setpoints"]["chilled_water_setpoint"]
    assert f"It commanded chilled water at {water:.1f} °C." in told(rig, NOON + 900, "cold")


def test_the_command_reads_local_times_beside_the_daemon(tmp_path):
    rig = Rig(tmp_path, now=1_700_000_000)
    rig.step(AIR)
    done = edge_agent("explain", "--config", tmp_path / "station.toml", "--at", "2023-11-15 06:16")
    assert "It was in shadow mode and sent nothing. It advised heating to 18.0 °C" in done.stdout
    assert past_time("09:00", "Asia/Shanghai", START) == START - 23 * 3_600
    with pytest.raises(UserError, match="still to come"):
        past_time("tomorrow 09:00", "Asia/Shanghai", START)


def test_only_the_newest_records_are_kept(tmp_path):
    rig = active_rig(tmp_path)
    for _ in range(4):
        rig.step(AIR)
    decisions = rig.gateway.store.decisions
    assert (decisions.prune("hall", 2), decisions.prune("hall", 2)) == (3, 0)
    assert decisions.first_time("hall") == START + 1_200
