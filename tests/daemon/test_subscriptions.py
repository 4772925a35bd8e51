"""Against a broker that sends a copy for each matching subscription, as Mosquitto does from 2.1."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from edge_agent.config import MqttConfig
from edge_agent.links.mqtt import Connection
from tests.daemons import PLAN, Agent, Peer, write_config
from tests.servers import Mosquitto, wait_for

WIDE = '[[zones.deck.sensors]]\ntopic = "sensors/#"'


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "mosquitto", "allow_anonymous true\nallow_duplicate_messages true") as server:
        yield server


def stored(folder, channel):
    query = "SELECT count(*) FROM readings WHERE place = 'hall' AND instr(CAST(content AS TEXT), ?)"
    with closing(sqlite3.connect(folder / "state/store.sqlite3")) as sql:
        return sql.execute(query, [channel]).fetchone()[0]


def copies_of_one_count(folder, peer):
    peer.next(PLAN)
    before, ended = stored(folder, "passengers"), stored(folder, "pm10")
    peer.publish("sensors/hall", {"passengers": 5})
    peer.publish("sensors/hall", {"pm10": 9})
    wait_for(lambda: stored(folder, "pm10") > ended)
    return stored(folder, "passengers") - before


def test_a_count_comes_once_under_overlapping_filters_and_after_a_change_of_config(tmp_path, broker):
    with Peer(broker) as peer:
        for extra in (WIDE, ""):
            with Agent(write_config(tmp_path, broker, extra=extra)):
                assert copies_of_one_count(tmp_path, peer) == 1


def test_a_session_of_which_there_is_no_record_is_renewed_and_no_reading_is_lost(tmp_path, broker):
    with closing(Connection(MqttConfig(url=broker.url), ["sensors/#"], "station-edge-qinghe")) as earlier:
        earlier.wait_until(lambda: earlier.subscribed)
    agent, sent = Agent(write_config(tmp_path, broker)), []
    with Peer(broker) as peer, ThreadPoolExecutor(1) as other:
        started = other.submit(agent.start)
        try:
            while len(peer.seen[PLAN]) < 2:
                sent.append(peer.publish("sensors/hall", {"co2": 500 + len(sent) % 9, "time": time.time()}))
                time.sleep(0.001)
            started.result()
            assert copies_of_one_count(tmp_path, peer) == 1
            assert stored(tmp_path, "co2") == len(sent)
        finally:
            started.result().__exit__()
