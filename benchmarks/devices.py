"""Reads a file of device payloads through config alone, and compares with what each should give."""

import argparse
import base64
import json
import math
import sys
from datetime import datetime
from pathlib import Path

from edge_agent.sensing.intake import Intake
from edge_agent.sensing.settings import SensorSettings

NOW = 1_784_075_460
# The first of these that a device's name starts with is its sensor entry.
ENTRIES = {
    "zigbee2mqtt": {"preset": "zigbee2mqtt"},
    "retained-clear": {"preset": "zigbee2mqtt"},
    "tasmota-fahrenheit": {"preset": "tasmota-scd30"},
    "tasmota-two": {"preset": ["tasmota-bme280", "tasmota-mhz19b"]},
    "tasmota": {"preset": ["tasmota-scd40", "tasmota-pms5003"]},
    "esphome-nan": {"format": "number", "channels": {"temperature": {}}},
    "esphome": {"format": "number", "channels": {"co2": {}}},
    "airgradient": {"preset": "airgradient"},
    "milesight-am319-tts": {"preset": "milesight-am300-tts"},
    "milesight-am319": {"preset": "milesight-am300-chirpstack"},
    "chirpstack4": {"preset": "milesight-am300-chirpstack"},
    **{
        f"milesight-{model}": {"preset": f"milesight-{model}-chirpstack"}
        for model in ("vs133", "vs350", "vs121")
    },
    "milesight-ip": {"preset": "milesight-ip-counter"},
    "shelly-gen1": {"format": "number", "channels": {"humidity": {}}},
    "shelly-gen2-rpc": {"preset": "shelly-rpc"},
    "shelly-gen2-status": {"preset": "shelly-status"},
    "senml": {"preset": "senml"},
    "telegraf-json": {"preset": "telegraf-json"},
    "telegraf-line": {"preset": "line-protocol"},
    "neuron-modbus-unscaled": {
        "time": "timestamp",
        "channels": {"temperature": {"path": "values.temperature", "signed_bits": 16, "scale": 0.1}},
    },
    "neuron-modbus": {"preset": "neuron-values"},
    "neuron-bacnet": {"preset": "neuron-tags"},
}


def is_read_correctly(case):
    entry = next(entry for name, entry in ENTRIES.items() if case["device"].startswith(name))
    intake = Intake({"zone": [SensorSettings(topic=case["topic"], **entry)]}, "Asia/Shanghai", 300)
    payload = base64.b64decode(case["payload"]) if case.get("encoding") else case["payload"].encode()
    intake.accept(case["topic"], payload, NOW, fresh=True)
    values = {name: value for row in intake.batch.rows for name, value in json.loads(row[4]).items()}
    expected = {name.removesuffix("_in"): v for name, v in case["expect"].items() if name != "passengers_out"}
    time = datetime.fromisoformat(case["time"]).timestamp() if "time" in case else NOW
    return (
        values.keys() == expected.keys()
        and all(math.isclose(values[name], expected[name]) for name in values)
        and all(row[1] == time * 1e6 for row in intake.batch.rows)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("payloads", type=Path, help="JSON lines of device, topic, payload, expect and time")
    cases = [json.loads(line) for line in parser.parse_args().payloads.read_text().splitlines()]
    wrong = [case["device"] for case in cases if not is_read_correctly(case)]
    print(f"{len(cases) - len(wrong)} of {len(cases)} read correctly", *wrong)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
