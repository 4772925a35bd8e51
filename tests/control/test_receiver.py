import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.publish import single

from deploy.receiver import Receiver
from edge_agent.core.times import iso
from tests.servers import wait_for

NOW, TOPIC = 1_783_944_000, "stations/qinghe/hall/command"
SCRIPT = Path(__file__).parents[2] / "deploy/receiver.py"
SETPOINTS = {"heating_setpoint": 18, "cooling_setpoint": 26, "ventilation": 0.4}


def command(sequence=5, until=NOW + 900, **changes):
    fields = {"schema": 1, "epoch": "a", "sequence": sequence, "ttl_s": 900, "valid_until": iso(until)}
    return json.dumps(fields | {"setpoints": SETPOINTS} | changes).encode()


def obeying():
    receiver = Receiver()
    receiver.receive(command(epoch="old"), False, 0, NOW)
    receiver.receive(command(), False, 0, NOW)
    return receiver


@pytest.mark.parametrize(
    ("until", "wall", "lasts"), [(NOW + 60, NOW, 60), (NOW + 10**8, NOW, 900), (0, None, 900)]
)
def test_a_command_lasts_until_the_sooner_of_its_expiries(until, wall, lasts):
    receiver = Receiver()
    receiver.receive(command(until=until), False, 0, wall)
    receiver.expire(lasts - 1)
    assert receiver.setpoints == (18, 26, 0.4)
    receiver.expire(lasts)
    assert receiver.setpoints is None


@pytest.mark.parametrize(
    "payload",
    [
        command(5),
        command(4),
        command(9, epoch="old"),
        command(6, until=NOW),
        command(6, schema=2),
        command(6, ttl_s=float("nan")),
        command(6, setpoints=SETPOINTS | {"ventilation": float("nan")}),
        command(6, setpoints=SETPOINTS | {"heating_setpoint": 27}),
        b"[]",
        b"\xff",
    ],
)
def test_an_old_or_bad_message_changes_nothing(payload):
    receiver = obeying()
    with pytest.raises(ValueError, match=r"older|expired|not a valid"):
        receiver.receive(payload, False, 100, NOW + 100)
    assert receiver == obeying()


def test_a_release_is_obeyed_and_a_new_epoch_may_count_from_the_start():
    receiver = obeying()
    receiver.receive(command(6, setpoints=None), False, 1, NOW)
    assert receiver.setpoints is None
    receiver.receive(command(0, epoch="b"), False, 2, NOW)
    assert receiver.setpoints


def deliver(receiver, has_clock, at_s, epoch, sequence, sent_s=None):
    """Whether a command is obeyed that arrives `at_s` after NOW. By default it was sent at that time."""
    payload = command(sequence, NOW + 900 + (at_s if sent_s is None else sent_s), epoch=epoch)
    receiver.expire(at_s)
    try:
        receiver.receive(payload, False, at_s, NOW + at_s if has_clock else None)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("has_clock", [True, False])
@pytest.mark.parametrize("stray_sent_s", [100, 10**8])
@pytest.mark.parametrize("strays", [1, 1_000])
def test_strays_of_other_epochs_do_not_lock_the_gateway_out(has_clock, stray_sent_s, strays):
    receiver = Receiver()
    assert deliver(receiver, has_clock, 0, "gateway", 5)
    for number in range(strays):
        assert deliver(receiver, has_clock, 100, f"stray {number}", 1, stray_sent_s)
    assert not deliver(receiver, has_clock, 101, "gateway", 5, sent_s=0)
    obeyed = [deliver(receiver, has_clock, 300 * step, "gateway", 5 + step) for step in range(1, 6)]
    # With no clock and no memory of the gateway, nothing shows that the stray's date is the wrong one.
    waits = 3 if (has_clock, stray_sent_s, strays) == (False, 10**8, 1_000) else 0
    assert obeyed == [False] * waits + [True] * (5 - waits)
    assert not deliver(receiver, has_clock, 1_501, f"stray {strays - 1}", 1, stray_sent_s)
    assert len(repr(receiver)) < 3_000


@pytest.mark.parametrize("has_clock", [True, False])
def test_a_stray_with_a_high_number_blocks_the_gateway_only_while_it_is_valid(has_clock):
    receiver = Receiver()
    assert deliver(receiver, has_clock, 100, "gateway", 99_999)
    obeyed = [deliver(receiver, has_clock, 300 * step, "gateway", step) for step in range(1, 6)]
    assert obeyed == [False, False, False, True, True]
    for sequence, sent_s in ((99_999, 100), (4, 1_200), (5, 1_500)):
        assert not deliver(receiver, has_clock, 1_501, "gateway", sequence, sent_s)


@given(st.booleans(), st.lists(st.tuples(st.sampled_from("abc"), st.booleans(), st.integers(0)), max_size=30))
def test_live_commands_are_obeyed_and_replayed_or_late_ones_never(has_clock, events):
    """A command is sent each minute. Some are held up, and after each live one an earlier one comes."""
    receiver, sent = Receiver(), []
    for number, (epoch, held_up, choice) in enumerate(events):
        sent.append((epoch, number, 60 * number))
        if not held_up:
            assert deliver(receiver, has_clock, 60 * number, epoch, number)
            assert not deliver(receiver, has_clock, 60 * number + 30, *sent[choice % len(sent)])


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_stopped_receiver_hands_the_plant_back(mosquitto, tmp_path, stop):
    def obeys():
        single(TOPIC, command(1, time.time() + 900), hostname="127.0.0.1", port=mosquitto.port)
        return "remote control" in log.read_text()

    log = tmp_path / "log"
    with log.open("w") as out:
        process = subprocess.Popen(
            [sys.executable, SCRIPT, TOPIC, "--port", str(mosquitto.port)],
            stdout=out,
            preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),  # the tests may run under nohup
        )
    try:
        wait_for(obeys, "remote control")
        process.send_signal(stop)
        process.wait(30)
    finally:
        process.kill()
        process.wait()
    assert log.read_text().splitlines()[-1] == "local control: the receiver stopped"
    assert process.returncode == 0


def test_on_a_broker_it_ignores_a_retained_command_and_returns_to_local_control(mosquitto, tmp_path):
    def send(payload, retain=False):
        single(TOPIC, payload, qos=1, retain=retain, hostname="127.0.0.1", port=mosquitto.port)

    copy = shutil.copy(SCRIPT, tmp_path)
    assert "import edge_agent" not in SCRIPT.read_text() and "from edge_agent" not in SCRIPT.read_text()
    send(command(1, time.time() + 900), retain=True)
    log = tmp_path / "log"
    with log.open("w") as out:
        process = subprocess.Popen(
            [sys.executable, copy, TOPIC, "--port", str(mosquitto.port)], stdout=out, stderr=out
        )
    try:
        wait_for(lambda: "retained" in log.read_text(), "the retained message")
        send(command(2, time.time() + 900, ttl_s=0.3))
        wait_for(lambda: "expired" in log.read_text(), "the expiry")
    finally:
        process.kill()
        process.wait()
    changes = [line.split(":")[0] for line in log.read_text().splitlines() if " control:" in line]
    assert changes == ["local control", "remote control", "local control"]


@pytest.mark.parametrize(
    ("setpoints", "obeyed"),
    [
        ({"ventilation": 0.4}, True),
        ({"ventilation": 0, "supply_setpoint": 16}, True),
        ({"chilled_water_setpoint": 9}, True),
        ({"chilled_water_setpoint": 0}, False),
        ({"supply_setpoint": float("nan")}, False),
        ({}, False),
        ([], False),
        (SETPOINTS, False),
    ],
)
def test_a_plants_receiver_takes_only_a_plants_setpoints(setpoints, obeyed):
    receiver = Receiver(plant=True)
    with nullcontext() if obeyed else pytest.raises(ValueError, match="not a valid command"):
        receiver.receive(command(setpoints=setpoints), False, 0, NOW)
    assert receiver.setpoints == (setpoints if obeyed else None)
