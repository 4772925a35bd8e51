"""SIGKILLs under load, with InfluxDB outages and orderly broker restarts between them."""

import json
import random
import threading
import time
from collections import defaultdict
from datetime import datetime
from itertools import pairwise

from tests.daemons import COMMAND, Agent, Peer, write_config
from tests.servers import wait_for

RATE_A_SECOND = 200


def run(folder, broker, influxdb, kills, seed=0):
    chance, sent, commands, done = random.Random(seed), [], [], threading.Event()
    config = write_config(folder, broker, influxdb, zone='mode = "active"')
    with Peer(broker) as peer, Agent(config) as agent:
        peer.client.message_callback_add(
            COMMAND, lambda *event: commands.append((time.time(), event[2].payload))
        )
        sensor = threading.Thread(
            target=_publish, args=(peer, random.Random(seed + 1), sent, done), daemon=True
        )
        sensor.start()
        try:
            for kill in range(kills):
                time.sleep(chance.uniform(0.3, 2))
                if kill % 3 == 1:
                    broker.stop()
                    broker.start()
                    time.sleep(chance.uniform(0, 1))
                agent.kill()
                if kill % 4 == 0:
                    influxdb.stop()
                elif kill % 4 == 2:
                    influxdb.start()
                agent.start()
        finally:
            done.set()
            sensor.join()
        if influxdb.process.poll() is not None:
            influxdb.start()
        deadline = time.monotonic() + 40
        wait_for(lambda: time.sleep(0.3) or not _wrong_steps(influxdb, sent) or time.monotonic() > deadline)
    return {"readings": len(sent), "wrong steps": _wrong_steps(influxdb, sent), **_judged(commands)}


def _publish(peer, chance, sent, done):
    while not done.wait(1 / RATE_A_SECOND):
        reading = {
            "time": time.time(),
            "temperature": chance.uniform(20, 24),
            "passengers": chance.randrange(9),
        }
        peer.publish("sensors/hall", reading, wait=False)
        sent.append(reading)


def _wrong_steps(influxdb, sent):
    steps = defaultdict(list)
    for reading in sent:
        steps[int(reading["time"])].append(reading)
    stored = {row["time"]: row for row in influxdb.query("SELECT * FROM reading")}

    def right(row, readings):
        mean = sum(reading["temperature"] for reading in readings) / len(readings)
        counts = (len(readings), sum(reading["passengers"] for reading in readings))
        return (row["temperature_count"], row["passengers"]) == counts and abs(
            row["temperature"] - mean
        ) < 1e-9

    both = steps.keys() & stored.keys()
    return len(steps.keys() ^ stored.keys()) + sum(not right(stored[step], steps[step]) for step in both)


def _judged(arrivals):
    commands = [(arrived, json.loads(payload)) for arrived, payload in arrivals]
    obeyed = [(arrived, command) for arrived, command in commands if command["setpoints"]]
    return {
        "commands": len(obeyed),
        "expired on arrival": sum(
            at >= datetime.fromisoformat(c["valid_until"]).timestamp() for at, c in obeyed
        ),
        "out of order": sum(a["sequence"] >= b["sequence"] for (_, a), (_, b) in pairwise(commands)),
    }
