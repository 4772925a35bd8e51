"""Mutated payloads through every parser."""

import json
import random
import re
import time
from zoneinfo import ZoneInfo

from edge_agent.core.channels import CHANNELS
from edge_agent.daemon.interlocks import Inhibits
from edge_agent.diagnostics.proposals import propose
from edge_agent.sensing.intake import Intake
from edge_agent.sensing.settings import InhibitSettings, SensorSettings
from tests.sensing.devices import CASES, T

TOTAL = {"time": "t", "channels": {"passengers": {"path": "n", "total": True, "wraps_at": 65_536}}}
SEEDS = [(entry, payload) for entry, payload, *_ in CASES] + [(TOTAL, b'{"t": %d, "n": 100}' % T)]
TOKENS = [
    *b"NaN -Infinity 1e999 1e308 -1e308 -0.0 65535 -1 0 1e-320 null true [] {} [[]] [null]".split(),
    *(b"\\", b'"', b",", b"\x00", b"\xff", b"\n"),
    *(b'""', b'"nan"', b'"\\ud800"', '"²"'.encode(), b'{"seconds_ago": 1e300}', b'{"seconds_ago": NaN}'),
    *(b'"0001-01-01T00:00:00"', b'"9999-12-31T23:59:59-23:00"', b"9" * 400, b"9" * 5_000),
    *(b"[" * 150 + b"]" * 150, b"[" * 5_000, b"\\" * 30_000, b"a=1," * 10_000),
]
PART = re.compile(rb'"[^"]*"|-?[\d.]+|\{[^{}]*\}|\[[^\[\]]*\]')


def mutated(payload, chance):
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        kind, at = chance.random(), chance.randrange(len(payload) + 1)
        if kind < 0.6 and (part := PART.search(payload, at)):
            token = chance.choice(TOKENS) if kind < 0.5 else b"%g" % chance.uniform(-3e3, 3e4)
            payload = payload[: part.start()] + token + payload[part.end() :]
        elif kind < 0.8:
            payload = payload[:at] + chance.randbytes(chance.randrange(3)) + payload[at + 1 :]
        else:
            other = chance.choice(SEEDS)[1]
            payload = payload[:at] + other[chance.randrange(len(other)) :]
    return payload


def run(count, seed=0):
    """A crash raises. Rows are checked as the store would get them."""
    chance = random.Random(seed)
    sensors = [SensorSettings(topic=str(index), **entry) for index, (entry, _) in enumerate(SEEDS)]
    intake = Intake({"hall": sensors}, "Asia/Shanghai", 300)
    inhibits = Inhibits(
        {"hall": [InhibitSettings(topic="fire"), InhibitSettings(topic="fire", path="abs(tC)")]}
    )
    slowest_s = 0
    for number in range(count):
        index = chance.randrange(len(SEEDS))
        payload, began = mutated(SEEDS[index][1], chance), time.thread_time()
        intake.accept(str(index), payload, T + number, fresh=True)
        inhibits.accept("fire", payload, number, current=True)
        slowest_s = max(slowest_s, time.thread_time() - began)
        if number % 20 == 0:
            propose("hall", "topic", payload, ZoneInfo("UTC"))
    rows = intake.batch.rows
    values = [item for row in rows for item in json.loads(row[4]).items()]
    impossible = sum(not CHANNELS[name].low <= value <= CHANNELS[name].high for name, value in values)
    impossible += sum(not T - 31 * 86_400 <= row[1] / 1e6 <= T + count + 300 for row in rows)
    return {"values accepted": len(values), "impossible": impossible, "slowest ms": round(slowest_s * 1e3, 1)}
