"""Durable QoS 1 ingest, beside paho's `loop_forever` with a callback that only counts.

Each consumer is paused while the broker's queue fills, so the publisher does not set the pace.
"""

import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from statistics import median

import numpy as np

from benchmarks.rows import Row
from tests.daemons import STATUS, Agent, Peer, write_config
from tests.servers import both_servers, wait_for

BARE_PAHO = """
import itertools, sys
from paho.mqtt.client import CallbackAPIVersion, Client
port, count, seen = int(sys.argv[1]), int(sys.argv[2]), itertools.count(1)
client = Client(CallbackAPIVersion.VERSION2)
client.on_subscribe = lambda *_: print(flush=True)
client.on_message = lambda *_: next(seen) == count and print(flush=True)
client.connect("127.0.0.1", port)
client.subscribe("sensors/hall", 1)
client.loop_forever()
"""
FIRST_STAMP = int(time.time()) - 1_000


def _queue_up(broker, consumer, count):
    consumer.send_signal(signal.SIGSTOP)
    noise = np.random.default_rng(0).normal((22, 50, 800, 30, 50), 1, (count, 5))
    with Peer(broker, topics=()) as peer:
        for index, row in enumerate(noise.round(2).tolist()):
            reading = dict(zip(("temperature", "humidity", "co2", "pm25", "pm10"), row, strict=True))
            peer.publish(
                "sensors/hall",
                reading | {"time": FIRST_STAMP + index / 256},
                wait=index % 400 == 0 or index == count - 1,
            )
    consumer.send_signal(signal.SIGCONT)
    return time.perf_counter()


def _paho_rate(_, broker, count):
    command = [sys.executable, "-c", BARE_PAHO, str(broker.port), str(count)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as consumer:
        try:
            consumer.stdout.readline()
            began = _queue_up(broker, consumer, count)
            consumer.stdout.readline()
            return count / (time.perf_counter() - began)
        finally:
            consumer.kill()


def _agent_rate(folder, broker, count):
    with Peer(broker) as peer, Agent(write_config(folder, broker, step_s=3_600)) as agent:
        wait_for(lambda: any(status["zones"]["hall"]["source"] for status in peer.seen[STATUS]))
        with closing(sqlite3.connect(folder / "state/store.sqlite3")) as sql:
            began, last = _queue_up(broker, agent.process, count), (FIRST_STAMP + (count - 1) / 256) * 1e6 - 1
            newest = "SELECT max(time_us) FROM readings WHERE place = 'hall'"
            wait_for(lambda: (sql.execute(newest).fetchone()[0] or 0) >= last, timeout=300)
            rate = count / (time.perf_counter() - began)
            assert sql.execute("SELECT count(*) FROM readings").fetchone()[0] == count
    return rate


def _rate(consume, window, count):
    with both_servers(f"allow_anonymous true\nmax_inflight_messages {window}") as (folder, broker, _):
        return consume(folder, broker, count)


def rows(_data):
    for window, count in ((1_000, 20_000), (1_000, 200_000), (20, 20_000)):
        runs = [[_rate(consume, window, count) for consume in (_agent_rate, _paho_rate)] for _ in range(3)]
        ours, paho = (median(rates) for rates in zip(*runs, strict=True))
        name = f"Durable ingest, {count:,} messages, window {window:,}"
        yield Row(name, f"{ours:,.0f}/s", f"{ours / paho:.0%} of bare paho's {paho:,.0f}/s")
