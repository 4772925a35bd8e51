"""A changed config is taken up with no gap in control, and a bad one changes nothing."""

import json
import signal

import pytest

from edge_agent.config import load_config
from edge_agent.core.errors import ConfigError
from edge_agent.links.config_watch import SETTLE_S, ConfigWatch, config_in_force
from tests.daemon.test_restore import ignored
from tests.daemon.test_systems import last, rig_with_model, step
from tests.daemons import COMMAND, STATUS, Agent, write_config
from tests.offline import Rig
from tests.servers import wait_for

AIR = {"temperature": 22, "co2": 500}
ACTIVE = 'mode = "active"\nlimits.stale_steps = 100'
FIRE = '[[zones.hall.inhibit]]\ntopic = "fire"'


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    return path


def reload(rig, folder, old, new):
    rig.reload(load_config(edit(folder / "station.toml", old, new)))


def test_commands_go_on_from_where_they_were(tmp_path):
    rig = Rig(tmp_path, zone=ACTIVE, extra=FIRE)
    rig.send(b"0", "fire")
    rig.send(b"not a reading")
    rig.step(AIR)
    rig.send(AIR | {"temperature": 23})
    reload(rig, tmp_path, ACTIVE, f"{ACTIVE}\nbands.open = [21, 26]")
    assert not rig.tick()
    for _ in range(4):
        rig.step(AIR)
    assert [each["setpoints"]["heating_setpoint"] for each in rig.commands] == [18, 19, 20, 21, 21]
    assert (ignored(rig.commands), len({each["epoch"] for each in rig.commands})) == ([], 1)
    assert (rig.stored()[:2], rig.drops) == ([22, 22.5], {"unreadable": 1})


def test_an_inhibit_and_a_doubted_clock_outlast_a_reload(tmp_path):
    for name, upset in (
        ("fire", lambda rig: rig.send(b"1", "fire")),
        ("clock", lambda rig: setattr(rig.clock, "origin", rig.clock.origin + 60)),
    ):
        rig = Rig(tmp_path / name, zone=ACTIVE, extra=FIRE)
        rig.send(b"0", "fire")
        upset(rig)
        rig.tick()
        reload(rig, tmp_path / name, ACTIVE, f"{ACTIVE}\nprobes = false")
        rig.step(AIR)
        assert name in rig.commands[-1]["reason"] and not rig.commands[-1]["setpoints"]


def test_only_what_is_no_longer_commanded_is_released(tmp_path):
    rig = rig_with_model(tmp_path)
    rig.tick()
    reload(rig, tmp_path, 'mode = "active"', 'mode = "shadow"')
    assert {name for name in ("hall", "deck", "main", "cold") if last(rig, name)["setpoints"]} == {"deck"}
    step(rig)
    assert (last(rig, "hall", "plan")["planner"], bool(last(rig, "deck")["setpoints"])) == ("optimiser", True)


def test_an_alarm_of_the_old_config_ends_and_one_that_still_holds_keeps_its_time(tmp_path):
    rig = Rig(tmp_path, zone='building_model = "model"', extra="[meters]")
    (tmp_path / "model").mkdir()
    before = {each.kind: each.since for each in rig.step().status.alarm_details}
    edit(tmp_path / "station.toml", "[meters]", "[meters.main]")
    reload(rig, tmp_path, 'building_model = "model"', 'meter = "main"')
    after = [{each.kind: each.since for each in rig.step().status.alarm_details} for _ in range(3)]
    assert before.pop("building-model-refused") and after[-1] == before != {}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("step_seconds = 300", "step_seconds = 600", "station.step_seconds needs a restart"),
        ("127.0.0.1:1", "127.0.0.1:2", "mqtt.url needs a restart"),
        ("[mqtt]", 'country = "XX"\n[mqtt]', "'XX'"),
        ("[mqtt]", '[influxdb]\nurl = "https://127.0.0.1:1"\nbucket = "b"\nca_file = "no"\n[mqtt]', "PEM"),
    ],
)
def test_a_config_that_cannot_be_taken_up_changes_nothing(tmp_path, old, new, cause):
    rig = Rig(tmp_path, zone=ACTIVE)
    rig.step(AIR)
    with pytest.raises(ConfigError, match=cause):
        reload(rig, tmp_path, old, new)
    rig.step(AIR)
    assert [bool(each["setpoints"]) for each in rig.commands] == [True, True]


def test_a_file_is_not_read_while_it_is_being_written(tmp_path):
    path = tmp_path / "station.toml"
    watch, due = ConfigWatch(path), []
    for second in range(2 * SETTLE_S):
        path.write_text("#" * second)
        due.append(watch.is_due(second))
    assert (any(due), watch.is_due(3 * SETTLE_S)) == (False, True)


@pytest.mark.parametrize("mistake", ["[zones", "[zones.deck]\nmode = 'on'"])
@pytest.mark.parametrize("line", ["", "state_dir = 'elsewhere'  # on the large disk"])
def test_commands_use_the_config_in_force_while_the_saved_one_is_refused(tmp_path, capsys, line, mistake):
    path = tmp_path / "station.toml"
    good = f"[station]\nname = 'q'\ntimezone = 'UTC'\n{line}\n[mqtt]\nurl = 'mqtt://127.0.0.1:1'\n"
    good += "[[zones.hall.sensors]]\ntopic = 'air'\n"
    path.write_text(good)
    watch = ConfigWatch(path)
    config = watch.read()
    path.write_text(good + mistake)
    with pytest.raises(ConfigError, match=r"station\.toml"):
        config_in_force(path)

    config.station.state_dir.mkdir()
    watch.keep_copy(config.station.state_dir)
    assert config_in_force(path) == config
    assert "last took up" in capsys.readouterr().err


def test_the_daemon_reloads_on_a_change_and_on_sighup(tmp_path, mosquitto, influxdb, peer):
    config = write_config(tmp_path, mosquitto, zone=ACTIVE)
    peer.publish("fire", "0", retain=True)
    with Agent(config) as agent:
        peer.next(COMMAND, lambda each: each["setpoints"], lambda: peer.publish("sensors/hall", AIR))
        first = len(peer.seen[COMMAND])
        config.write_text("[station")
        agent.process.send_signal(signal.SIGHUP)
        [alarm] = peer.next(STATUS, lambda each: each["alarms"])["alarm_details"]
        assert (alarm["kind"], "not valid TOML" in alarm["evidence"]) == ("config-refused", True)
        assert list(config_in_force(config).zones) == ["hall"]

        deck = '[[zones.deck.sensors]]\ntopic = "sensors/deck"'
        write_config(
            tmp_path, mosquitto, influxdb, zone=f"{ACTIVE}\nbands.open = [20, 26]", extra=f"{FIRE}\n{deck}"
        )
        peer.next(COMMAND, lambda each: each["setpoints"]["heating_setpoint"] == 20)
        peer.publish("sensors/deck", AIR)
        wait_for(lambda: influxdb.query("SELECT * FROM reading WHERE zone = 'deck'"))
        assert not json.loads((tmp_path / "state/status.json").read_text())["alarms"]
        commands = peer.seen[COMMAND][first:]
        assert agent.stop() == 0
    assert (tmp_path / "state/config-in-force.toml").read_text() == config.read_text()
    assert all(each["setpoints"] for each in commands) and not ignored(commands)
    assert agent.log.count("connected to") == 1
