"""`edge-agent status`: is it working? Reads the daemon's status file and nothing heavier."""

import json
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from edge_agent.bridge.status import bridge_problems
from edge_agent.config import Config
from edge_agent.storage import state_folder

SLACK_S = 60


@dataclass(frozen=True)
class Status:
    running: bool
    problems: list[str]
    document: dict[str, Any]  # the status message of docs/reference/outputs.md

    @property
    def exit_status(self) -> int:
        return 2 if not self.running else 1 if self.problems else 0

    def as_json(self) -> str:
        verdict = {"running": self.running, "working": self.exit_status == 0, "problems": self.problems}
        return json.dumps(self.document | verdict, ensure_ascii=False, indent=2)

    def as_text(self) -> str:
        lines = [("Working", "Running, with alarms", "Not running")[self.exit_status]]
        lines += [f"  ! {problem}" for problem in self.problems]
        if self.running and "time" in self.document:
            lines.append(
                "As of {time}: {backlog} points wait for InfluxDB; the store is {store_mb} MB".format(
                    **self.document
                )
            )
            lines += _details("", {"dropped": _listed(self.document["drops"], "{} {}")})
            for event in self.document.get("events", ()):
                lines += _details(
                    "", {"event": "{id} from {start} until {end} {note}".format(**event).strip()}
                )
            for name, place in _places(self.document).items():
                lines += _place_lines(name, place)
        return "\n".join(lines)


def _places(document: dict[str, Any]) -> dict[str, Any]:
    """The daemon that runs may still be the release before, which has zones only."""
    return {**{f"zone {name}": zone for name, zone in document["zones"].items()}, **document.get("plant", {})}


def _place_lines(name: str, place: dict[str, Any]) -> list[str]:
    skill = place["scores"].get("skill")
    details = {
        "forecast": ", ".join(filter(None, (place["source"], place["model"]))),
        "live skill": skill is not None and f"{skill:+.0%} against the last reading",
        "building": place.get("building_model"),
        "plan": place["planner"] and place["reason"] and f"{place['planner']}; {place['reason']}",
        "data ages": _listed(place["data_age_s"], "{} {:.0f} s") or "no data yet",
        "set aside": _listed(place["drops"], "{} {}"),
    }
    heading = f"Z{name[1:]}" if name.startswith("zone ") else name
    return [f"{heading}: {place['mode']}", *_details("  ", details)]


def _details(indent: str, details: dict[str, Any]) -> list[str]:
    return [f"{indent}{label:<11}{text}" for label, text in details.items() if text]


def _listed(values: dict[str, float], form: str) -> str:
    return ", ".join(form.format(*item) for item in values.items())


def read_status(config: Config) -> Status:
    folder = config.station.state_dir
    if not state_folder.is_claimed(folder):
        return Status(
            False, [f"no daemon is using {folder}; see `systemctl status edge-agent`"], {"status": "offline"}
        )
    try:
        document = json.loads((folder / state_folder.STATUS).read_bytes())
        age_s = time.time() - datetime.fromisoformat(document["time"]).timestamp()
    except (FileNotFoundError, ValueError, TypeError):
        return Status(True, ["the daemon has written no status yet; it is starting, or the disk is full"], {})
    problems = list(document["alarms"])
    problems += [f"{name}: {alarm}" for name, place in _places(document).items() for alarm in place["alarms"]]
    problems += bridge_problems(config)
    if abs(age_s) > 2 * config.station.step_seconds + SLACK_S:
        problems.insert(0, f"the last status is {age_s:.0f} s old; the daemon hangs, or the disk is full")
    return Status(True, problems, document)
