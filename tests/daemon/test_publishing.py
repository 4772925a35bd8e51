"""What the daemon says of its alarms, and what it sends between cycles."""

import json
import logging

from edge_agent.core.alarms import AlarmKind
from edge_agent.core.times import iso
from tests.daemons import STATUS
from tests.offline import START, Rig

AIR = {"temperature": 21, "co2": 600}


def status_of(rig):
    return json.loads(rig.published[STATUS])


def logged(caplog, words):
    return [record.levelname for record in caplog.records if words in record.getMessage()]


def test_the_status_has_each_alarm_as_text_and_in_parts(tmp_path):
    (tmp_path / "model").mkdir()
    rig = Rig(tmp_path, zone='bundle = "model"')
    rig.clock.origin += 3_600
    rig.step(AIR)
    status = status_of(rig)
    assert status["alarms"] == ["the clock jumped or is unset; commands pause"]
    assert [(each["kind"], each["place"]) for each in status["alarm_details"]] == [("clock-untrusted", "")]
    evidence, remedy = (
        f"{tmp_path}/model/manifest.json is missing",
        "name a folder that `edge-train fit` wrote",
    )
    assert status["zones"]["hall"]["alarms"] == [f"{evidence}; {remedy}"]
    assert status["zones"]["hall"]["alarm_details"] == [
        {
            "kind": "bundle-refused",
            "place": "hall",
            "severity": "notice",
            "since": iso(START + 10),
            "evidence": evidence,
            "remedy": remedy,
        }
    ]


def test_an_alarm_whose_evidence_changes_is_one_alarm_and_is_logged_once(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    rig, seen = Rig(tmp_path), []
    for reading in [AIR, *[{"temperature": 21}] * 5, *[None] * 5]:
        seen += rig.step(reading).status.alarm_details
    assert {each.evidence for each in seen} == {"stale sensors: co2", "stale sensors: temperature, co2"}
    assert len({(each.kind, each.place, each.since) for each in seen}) == 1
    assert not rig.step(AIR).status.alarms
    assert logged(caplog, "stale") == ["WARNING", "INFO"]


def test_an_event_stands_for_its_time_and_is_a_new_alarm_after_that(tmp_path, caplog):
    rig, seen = Rig(tmp_path), []
    for wait_s in (0, 50, 101):
        rig.clock.advance(wait_s)
        seen.append(len(rig.station_alarms))
        rig.gateway.alarms.start(AlarmKind.POINTS_REFUSED, "", "points were refused", for_s=100)
    assert (seen, logged(caplog, "refused")) == ([0, 1, 0], ["WARNING"] * 2)
    assert rig.gateway.alarms.at("")[0].since == START + 161


def test_an_inhibit_releases_once_and_before_the_next_cycle(tmp_path):
    rig = Rig(tmp_path, zone='mode = "active"', extra='[[zones.hall.inhibit]]\ntopic = "fire"')
    rig.send(b"0", "fire")
    rig.step(AIR)
    for _ in range(2):
        rig.send(b"1", "fire")
    assert [bool(command["setpoints"]) for command in rig.commands] == [True, False]
    assert rig.commands[-1]["reason"] == "inhibited by fire"
