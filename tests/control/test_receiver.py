import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from paho.mqtt.publish import single

from deploy.receiver import Receiver
from edge_agent.sensing.times import iso
from tests.servers import wait_for

NOW, TOPIC = 1_783_944_000, "stations/qinghe/hall/command"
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


def test_on_a_broker_it_ignores_a_retained_command_and_returns_to_local_control(mosquitto, tmp_path):
    def send(payload, retain=False):
        single(TOPIC, payload, qos=1, retain=retain, hostname="127.0.0.1", port=mosquitto.port)

    send(command(1, time.time() + 900), retain=True)
    script, log = Path(__file__).parents[2] / "deploy/receiver.py", tmp_path / "log"
    with log.open("w") as out:
        process = subprocess.Popen(
            [sys.executable, script, TOPIC, "--port", str(mosquitto.port)], stdout=out, stderr=out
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
