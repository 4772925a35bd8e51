"""Kills, faults around the bridge, mutated payloads, a year, a month without InfluxDB, and wear on flash."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from benchmarks import bridge_faults
from tests.faults import endurance, kills, mutations
from tests.servers import both_servers

PARTS = {
    "kills": lambda folder, broker, influxdb: kills.run(folder, broker, influxdb, kills=100),
    "bridge": lambda folder, broker, _: bridge_faults.run(folder, broker, each=10),
    "payloads": lambda *_: mutations.run(100_000),
    "year": lambda folder, _, influxdb: endurance.in_service(folder, influxdb, days=365),
    "outage": lambda folder, _, influxdb: endurance.influxdb_away(folder, influxdb, days=30, zones=10),
    "writes": lambda *servers: {"MB a day": endurance.megabytes_written_a_day(*servers, steps=288)},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    for part in parser.parse_args().only:
        with both_servers() as servers, redirect_stdout(sys.stderr):
            result = PARTS[part](*servers)
        print(part, json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
