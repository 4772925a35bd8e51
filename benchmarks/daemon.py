"""The daemon's cycle, memory, idle CPU, start and outbox drain."""

import sqlite3
import threading
import time
import urllib.request
from contextlib import closing
from functools import partial
from statistics import median

import psutil

from benchmarks import sites
from benchmarks.commands import timed
from benchmarks.rows import Row
from edge_agent.config import load_config
from edge_agent.core.channels import AIR
from edge_agent.core.times import iso
from edge_agent.daemon.drain import POINTS_A_WRITE
from edge_agent.daemon.service import Daemon
from edge_agent.links.influx import Refused
from edge_agent.links.influx_process import InfluxProcess
from tests.daemons import STATUS, Agent, Peer, edge_agent
from tests.offline import Rig
from tests.servers import both_servers, wait_for
from training.simulation.rig import HandClock


def round_ended(peer, issued_at=None, topic=STATUS):
    def ended():
        zones = peer.seen[topic][-1]["zones"].values() if peer.seen[topic] else []
        return zones and all(zone["issued_at"] and issued_at in (None, zone["issued_at"]) for zone in zones)

    wait_for(ended, "a round of cycles", 300)
    return peer.seen[topic][-1]["zones"]


def _cycle_seconds(zones):
    """From the boundary to the last zone's plan, while every zone's sensor keeps publishing."""
    now, seconds, sent = time.time() // 300 * 300 + 10, [], 0
    with both_servers() as (folder, broker, influxdb), Peer(broker, [STATUS]) as peer:
        clock = HandClock(now)
        daemon = Daemon(load_config(sites.station(folder, broker, influxdb, zones, now)), clock)
        thread = threading.Thread(target=daemon.run)
        thread.start()
        try:
            round_ended(peer)
            for _ in range(3):
                stamp, began = clock.now() + 295, time.perf_counter()
                clock.advance(300)
                for name in sites.zone_names(zones):
                    sent += bool(peer.publish(f"sensors/{name}", sites.reading(stamp), wait=False))
                statuses = round_ended(peer, iso(clock.now() - 10))
                seconds.append(time.perf_counter() - began)
                assert {status["planner"] for status in statuses.values()} == {"optimiser"}
                time.sleep(1)
        finally:
            daemon.stop()
            thread.join()
        with closing(sqlite3.connect(folder / "state/store.sqlite3")) as sql:
            return median(seconds), sent - sql.execute("SELECT count(*) FROM readings").fetchone()[0]


def cycle_rows(_data):
    for zones in (20, 200):
        seconds, lost = _cycle_seconds(zones)
        result = f"{seconds:.1f} s, {seconds / zones * 1e3:.0f} ms a zone; {lost} readings lost"
        yield Row(f"A whole cycle of {zones} zones, optimiser and outputs", result)


def _served(zones, weeks=4, channels=None, idle_s=0):
    """Seconds to ready, resident MB after a cycle, seconds for `status`, and the share of a core."""
    with both_servers() as (folder, broker, influxdb), Peer(broker, [STATUS]) as peer:
        config = sites.station(folder, broker, influxdb, zones, time.time(), weeks, channels)
        began = time.perf_counter()
        with Agent(config) as agent:
            ready_s, process = time.perf_counter() - began, psutil.Process(agent.process.pid)
            round_ended(peer)
            wait_for(lambda: influxdb.query("SELECT * FROM health"))
            status_s = median(_seconds(lambda: edge_agent("status", "--config", config)) for _ in range(5))
            busy_s = sum(process.cpu_times()[:4])
            for second in range(idle_s):
                if second % 60 < zones:
                    peer.publish(
                        f"sensors/{sites.zone_names(zones)[second % 60]}", sites.reading(time.time())
                    )
                time.sleep(1)
            share = (sum(process.cpu_times()[:4]) - busy_s) / max(idle_s, 1)
            return ready_s, process.memory_info().rss / 1e6, status_s, share


def _seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def footprint_rows(_data):
    for name, channels in (("five channels", AIR), ("13 channels and the optimiser", None)):
        (ready_s, one_mb, status_s, _), (_, many_mb, *_) = (_served(n, channels=channels) for n in (1, 11))
        yield Row(f"Resident, one zone with {name}", f"{one_mb:.0f} MB")
        further = (many_mb - one_mb) / 10
        yield Row("Each further such zone, with its own bundle", f"{further:.1f} MB")
    yield Row("Start to ready, 4 weeks stored", f"{ready_s:.2f} s")
    yield Row("Start to ready, 40 weeks stored", f"{_served(1, weeks=40)[0]:.2f} s")
    yield Row("`edge-agent status`", f"{status_s:.2f} s")


def _operator_seconds(weeks):
    """Of each command, beside a running daemon with one zone."""
    with both_servers() as (folder, broker, influxdb), Peer(broker, [STATUS]) as peer:
        config, copy = sites.station(folder, broker, influxdb, 1, time.time(), weeks), folder / "copy.zip"
        commands = [("check",), ("explain",), ("event", "list"), ("backup", "--out", copy), ("restore", copy)]
        with Agent(config):
            round_ended(peer)
            return {words[0]: timed("edge-agent", *words, "--config", config)[0] for words in commands}


def operator_rows(_data):
    usual, tenfold = _operator_seconds(4), _operator_seconds(40)
    for name, seconds in usual.items():
        yield Row(
            f"`edge-agent {name}`, 4 weeks stored", f"{seconds:.1f} s", f"40 weeks: {tenfold[name]:.1f} s"
        )


def idle_rows(_data):
    share = _served(10, idle_s=300)[3]
    name = "CPU over 5 minutes, 10 zones, a message a minute each, cycles included"
    yield Row(name, f"{share:.2%} of a core")


def drain_rows(_data):
    for steps in (600, 6_000):
        with both_servers() as (folder, _, influxdb):
            rig, hall = Rig(folder, influxdb), sites.history()
            for step in range(steps):
                rig.step({name: hall[name][step] for name in AIR})
            lines = rig.gateway.outbox.oldest(10**9)[1].split(b"\n")
            influxdb.query("CREATE DATABASE raw")
            url = f"{influxdb.url}/write?db=raw&precision=ms"
            bodies = [
                b"\n".join(lines[at : at + POINTS_A_WRITE]) for at in range(0, len(lines), POINTS_A_WRITE)
            ]
            raw_s = sum(
                _seconds(lambda body=body, url=url: urllib.request.urlopen(url, body).close())
                for body in bodies
            )
            writer = InfluxProcess(rig.config.influxdb)
            start_s = _seconds(partial(writer.write, b"\n", Refused()))
            ours_s = _seconds(rig.gateway.new_drain(writer).empty)
            writer.rest()
            assert rig.gateway.outbox.backlog() == 0
        beside = (
            f"{raw_s / ours_s:.0%} of raw batched writes, after {start_s:.1f} s to start the writing process"
        )
        yield Row(f"Outbox drain, {len(lines):,} points", f"{len(lines) / ours_s:,.0f}/s", beside)
