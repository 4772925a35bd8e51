"""The bridge's part of `edge-agent status`, from the file that it keeps beside its lock."""

import json
import time
from datetime import datetime
from pathlib import Path

from edge_agent.config import Config
from edge_agent.storage import state_folder

STATUS_EVERY_S = 30


def bridge_folder(config: Config) -> Path:
    return config.station.state_dir / state_folder.BRIDGE


def bridge_problems(config: Config) -> list[str]:
    if not any(controller.points for controller in config.controllers):
        return []
    folder = bridge_folder(config)
    if not state_folder.is_claimed(folder):
        return ["the bridge is not running; see `systemctl status edge-bridge`"]
    try:
        status = json.loads((folder / state_folder.STATUS).read_bytes())
        age_s = time.time() - datetime.fromisoformat(status["time"]).timestamp()
    except (FileNotFoundError, ValueError, KeyError):
        return ["the bridge has written no status yet; it is starting, or the disk is full"]
    hangs = [f"the bridge's last status is {age_s:.0f} s old; it hangs, or the disk is full"]
    return hangs * (abs(age_s) > 3 * STATUS_EVERY_S) + [f"bridge: {alarm}" for alarm in status["alarms"]]
