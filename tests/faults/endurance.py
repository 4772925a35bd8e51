"""Long runs on a hand-driven clock: a year in service, InfluxDB away, and wear on flash."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

import psutil

from edge_agent.config import load_config
from edge_agent.core.times import iso
from tests.agreement import readings_of
from tests.bundles import small_bundle
from tests.daemons import write_config
from tests.offline import START, Rig
from tests.synthetic import synthetic_history
from training.simulation.lockstep import daemon_in_lockstep

STEPS_A_DAY = 288
AUTUMN = 1_792_800_000  # the day before the clocks go back in Paris


def _week():
    return readings_of(synthetic_history(7))


def in_service(folder, influxdb, days):
    """From an autumn clock change on. The gateway's clock jumps by an hour or by years, there and back."""
    # Trained elsewhere, or the memory that training frees would hide a leak.
    with ProcessPoolExecutor(1, get_context("spawn")) as other:
        zone = f'mode = "active"\nbundle = "{other.submit(small_bundle).result()}"'
    rig = Rig(folder, influxdb, AUTUMN + 10, timezone="Europe/Paris", station="history_days = 60", zone=zone)
    week, resident, stored, failed, commanded = _week(), [], [], 0, 0
    for day in range(days):
        jump_s = (3_600, -3_600, 10**9, -(10**8))[day // 20 % 4] * (day % 20 == 0)
        for step in range(STEPS_A_DAY):
            rig.clock.origin += jump_s * ((step == 100) - (step == 110))
            report = rig.step(week[(day * STEPS_A_DAY + step) % len(week)])
            failed += not report.plan or not report.status.model
            commanded += rig.commands[-1]["setpoints"] is not None
            rig.commands.clear()
        assert rig.drain()
        resident.append(psutil.Process().memory_info().rss / 1e6)
        stored.append(rig.gateway.store.database.megabytes())
    settled = min(days - 1, 70)
    return {
        "failed cycles": failed,
        "share in control": round(commanded / days / STEPS_A_DAY, 4),
        "resident MB after a day": round(resident[0], 1),
        "resident MB at most": round(max(resident), 1),
        "store MB once full": round(stored[settled], 1),
        "store MB at most": round(max(stored), 1),
    }


def influxdb_away(folder, influxdb, days, zones):
    others = "".join(f'[[zones.z{index}.sensors]]\ntopic = "sensors/hall"\n' for index in range(zones - 1))
    rig, week, cycle_s = Rig(folder, influxdb, extra=others), _week(), []
    influxdb.stop()
    steps = round(days * STEPS_A_DAY)
    for step in range(steps):
        began = time.thread_time()
        rig.step(week[step % len(week)])
        cycle_s.append(time.thread_time() - began)
    assert not rig.drain()
    backlog, store_mb = rig.gateway.outbox.backlog(), rig.gateway.store.database.megabytes()
    influxdb.start()
    assert rig.drain()
    # Each curve overwrites the one before, so only a drain in order leaves every time with its newest.
    curves = influxdb.query(f"SELECT issued_at FROM forecast WHERE time <= {START + steps * 300}s")
    return {
        "points waiting": backlog,
        "store MB": round(store_mb, 1),
        "readings lost": steps * zones - influxdb.query("SELECT count(co2) FROM reading")[0]["count"],
        "points dropped": sum(rig.gateway.drops.values()),
        "out of order": sum(row["issued_at"] != iso(row["time"]) for row in curves),
        "cycle time, last to first": round(median(cycle_s[-200:]) / median(cycle_s[:200]), 2),
    }


def megabytes_written_a_day(folder, broker, influxdb, steps):
    """What the whole daemon sends to the disk for one active zone with a bundle, at a message a minute."""
    zone = f'mode = "active"\nbundle = "{small_bundle()}"'
    config = write_config(folder, broker, influxdb, step_s=300, timezone="UTC", zone=zone)
    week = _week()
    with daemon_in_lockstep(load_config(config), START + 300) as daemon:
        for step in range(-30, steps):
            if step == 0:
                before = psutil.Process().io_counters().write_bytes
            for _ in range(5):
                daemon.clock.advance(58)
                daemon.send("hall", [week[step]])
            daemon.cycle(int(daemon.clock.now()) // 300 * 300 + 300)
        written = psutil.Process().io_counters().write_bytes - before
    return round(written / 1e6 * STEPS_A_DAY / steps, 1)
