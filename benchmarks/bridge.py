"""The bridge, as the real program: 1,000 points on 10 devices, and a simulated day through each protocol.

The day is 288 steps of a small hall, each of 5 minutes for the hall and of one second for the real daemon.
The device lists the writes that reach it, and they are compared with the commands seen on the broker.
"""

import argparse
import itertools
import math
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks.rows import HEADER, Row
from edge_agent.core.channels import AIR, READ_BACK
from tests.bridge.bridges import BridgeProcess, write_station
from tests.bridge.devices import (
    CELSIUS,
    PPM,
    BacnetDevice,
    BacnetHall,
    ModbusDevice,
    ModbusHall,
    put_number,
)
from tests.daemons import COMMAND, Agent, Peer
from tests.servers import Mosquitto, wait_for

DEVICES, ZONES_A_DEVICE, SAMPLES = 10, 20, 5
UNITS = dict(zip(AIR, (CELSIUS, 29, PPM, 219, 219), strict=True))
VALUES = dict(zip(AIR, (24.3, 55.1, 812.4, 31.7, 48.9), strict=True))
STEPS, STEP_HOURS, FIRE_STEPS = 288, 5 / 60, range(170, 176)
LOCAL_CONTROL = (15, 27, 0.8)


def _sensors(server):
    for number, (zone, channel) in enumerate(itertools.product(range(ZONES_A_DEVICE), AIR)):
        server.add_analog_input(number, f"{zone} {channel}", UNITS[channel], VALUES[channel])


def _device_table(stack, folder, protocol, index):
    points = list(enumerate(itertools.product(range(ZONES_A_DEVICE), AIR)))
    if protocol == "BACnet":
        device = stack.enter_context(BacnetDevice(_sensors))
        entries = [f'"analog-input,{number}"' for number, _ in points]
    else:
        device = stack.enter_context(ModbusDevice(folder / str(index)))
        entries = [f'{{ address = "input-register,{2 * number}", type = "float32" }}' for number, _ in points]
        for number, (_, channel) in points:
            put_number(device.inputs, 2 * number, "f", VALUES[channel])
    lines = [
        f'read."z{index}-{zone}.{channel}" = {entry}'
        for (_, (zone, channel)), entry in zip(points, entries, strict=True)
    ]
    zones = [f"[zones.z{index}-{zone}]" for zone in range(ZONES_A_DEVICE)]
    return "\n".join([*zones, "[[controllers]]", f'url = "{device.url}"', "sample_s = 5", *lines, ""])


def _polling_row(name, protocols):
    zones = DEVICES * ZONES_A_DEVICE
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Mosquitto(folder / "mosquitto"))
        kinds = itertools.islice(itertools.cycle(protocols), DEVICES)
        tables = "".join(_device_table(stack, folder, kind, index) for index, kind in enumerate(kinds))
        config = write_station(folder, broker.url, tables, zone='sensors = [{ topic = "sensors/hall" }]')
        arrivals = []

        def note_arrivals(client):
            note = client.on_message
            client.on_message = lambda *message: (arrivals.append(time.time()), note(*message))

        peer = stack.enter_context(Peer(broker, ["stations/+/+/readings/#"], note_arrivals))
        process = psutil.Process(stack.enter_context(BridgeProcess(config)).process.pid)
        wait_for(lambda: len(peer.messages) >= zones, "the first poll")
        cpu_s = sum(process.cpu_times()[:2])
        wait_for(lambda: len(peer.messages) >= SAMPLES * zones, "the polls", 120)
        cpu_s = (sum(process.cpu_times()[:2]) - cpu_s) / (SAMPLES - 1)
        [peak] = [
            line for line in Path(f"/proc/{process.pid}/status").read_text().splitlines() if "VmHWM" in line
        ]
        readings = [
            (peer.seen[message.topic], at) for message, at in zip(peer.messages, arrivals, strict=False)
        ]
    assert all(each.items() >= VALUES.items() for series, _ in readings for each in series)
    # From the first device's first request of a poll, to the last of its readings at a subscriber.
    took_s = max(
        max(arrivals[poll * zones : (poll + 1) * zones])
        - min(datetime.fromisoformat(series[poll]["time"]).timestamp() for series, _ in readings)
        for poll in range(SAMPLES)
    )
    megabytes = int(peak.split()[1]) * 1024 / 1e6
    return Row(
        f"Bridge: 1,000 points on 10 devices, {name}",
        f"{took_s:.2f} s at worst, {cpu_s:.2f} CPU s, {megabytes:.1f} MB",
    )


def polling_rows(_data=None):
    for name, protocols in {
        "BACnet": ["BACnet"],
        "Modbus": ["Modbus"],
        "half of each": ["BACnet", "Modbus"],
    }.items():
        yield _polling_row(name, protocols)


def _hall_steps(device):
    """A summer day with two rush hours. The hall follows what the device has in force."""
    temperature, co2 = 25.0, 450.0
    for step in range(STEPS):
        hour, remote = step * STEP_HOURS, device.remote()
        is_whole = isinstance(remote, tuple) and None not in remote
        heating, cooling, ventilation = remote if is_whole else LOCAL_CONTROL
        outdoors = 24 + 7 * math.sin((hour - 9) * math.pi / 12)
        crowd = (5 < hour < 23) * 0.25 + sum(math.exp(-((hour - peak) ** 2)) for peak in (8, 18))
        temperature += STEP_HOURS * ((outdoors - temperature) * (0.1 + 0.4 * ventilation) + 3 * crowd)
        temperature += 0.5 * (min(max(temperature, heating), cooling) - temperature)
        co2 += STEP_HOURS * (1_500 * crowd - (0.2 + 3 * ventilation) * (co2 - 420))
        device.measure(temperature, co2, outdoors)
        device.fire(step in FIRE_STEPS)
        yield


def _changes(values):
    """Without repeats, and from local control to local control."""
    return [value for value, _ in itertools.groupby([None, *values, None])][1:]


def _day_row(name, kind):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, device = (
            stack.enter_context(Mosquitto(folder / "mosquitto")),
            stack.enter_context(kind(folder)),
        )
        # The zone closes for the third minute, so that its set-points move too.
        closes, opens = (f"{datetime.fromtimestamp(time.time() + each, UTC):%H:%M}" for each in (150, 210))
        zone = f'mode = "active"\nhours.daily = ["{opens}-{closes}"]'
        config = write_station(folder, broker.url, device.table, zone, "step_seconds = 1")
        peer = stack.enter_context(Peer(broker, [COMMAND]))
        stack.enter_context(BridgeProcess(config))
        wait_for(device.beat, "the heartbeat")
        with Agent(config) as agent:
            for _ in _hall_steps(device):
                time.sleep(1 - (time.time() + 0.3) % 1)  # between two commands
            agent.stop()
        wait_for(lambda: device.remote() is None, "local control")
        commands, writes = [each["setpoints"] for each in peer.seen[COMMAND]], list(device.writes)
    wrong = total = 0
    for index, (channel, address) in enumerate(zip(READ_BACK, device.OUTPUTS, strict=True)):
        published = _changes([each and round(each[channel], 4) for each in commands])
        received = [device.canonical([raw] * 3)[index] for where, raw, _ in writes if where == address]
        total += len(received)
        wrong += sum(one != other for one, other in itertools.zip_longest(published, received, fillvalue=-1))
    orders = sum(map(bool, commands))
    assert wrong == 0 and orders > 0.9 * STEPS, f"{wrong} writes differ, of {orders} commands"
    return Row(
        f"Bridge: a simulated day over {name}",
        f"{orders} commands and {len(commands) - orders} releases made {total} writes; {wrong} differ",
    )


def day_rows(_data=None):
    with ThreadPoolExecutor() as pool:
        yield from pool.map(_day_row, ("BACnet", "Modbus"), (BacnetHall, ModbusHall))


def main():
    parts = {"polling": polling_rows, "day": day_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    rows = [row for part in parser.parse_args().only for row in parts[part]()]
    print(HEADER, *rows, sep="\n")


if __name__ == "__main__":
    main()
