"""Passwords and tokens, which never stand in the config."""

import os
from pathlib import Path


def secret(name: str) -> str | None:
    """`mqtt-password` comes from EDGE_MQTT_PASSWORD, or from the systemd credential of that name."""
    if value := os.environ.get("EDGE_" + name.upper().replace("-", "_")):
        return value
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if folder and (file := Path(folder, name)).is_file():
        return file.read_text(encoding="utf-8").strip() or None
    return None
