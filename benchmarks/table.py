"""Times every command and the daemon's paths beside their peers, and prints one table."""

import argparse
import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks import bridge, commands, daemon, fault_checks, inference, ingest, savings, systems
from benchmarks.rows import HEADER

PARTS = {
    "forecast": inference.rows,
    "cycle": daemon.cycle_rows,
    "system-cycle": systems.cycle_rows,
    "system-footprint": systems.footprint_rows,
    "system-training": systems.training_rows,
    "ingest": ingest.rows,
    "footprint": daemon.footprint_rows,
    "operator": daemon.operator_rows,
    "idle": daemon.idle_rows,
    "drain": daemon.drain_rows,
    "polling": bridge.polling_rows,
    "bridge-day": bridge.day_rows,
    "fault-checks": fault_checks.rows,
    "savings": savings.rows,
    "help": commands.help_rows,
    "reading": commands.reading_rows,
    "air": commands.air_rows,
    "long-fit": commands.long_fit_rows,
    "passengers": commands.passenger_rows,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="real data, for the air and passengers parts")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments, table = parser.parse_args(), sys.stdout
    print(HEADER, flush=True)
    with redirect_stdout(io.StringIO()):  # the daemons' logs
        for part in arguments.only:
            for row in PARTS[part](arguments.data):
                print(row, file=table, flush=True)


if __name__ == "__main__":
    main()
