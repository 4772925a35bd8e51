import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import program

UNITS = Path(__file__).parents[2] / "systemd"
SERVICES = ["edge-agent.service", "edge-bridge.service", "edge-retrain.service"]


def analyze(*arguments):
    return subprocess.run([program("systemd-analyze"), *arguments], capture_output=True, text=True)


def verify(folder, change=lambda text: text):
    """`verify` wants each program to exist, so the copies name this environment's."""
    bin_folder = Path(sys.executable).parent
    names = [*SERVICES, "edge-retrain.timer"]
    for name in names:
        text = (UNITS / name).read_text()
        for part in ("agent", "train"):
            text = text.replace(f"/opt/station-edge/{part}/bin", str(bin_folder))
        (folder / name).write_text(change(text))
    return analyze("verify", "--recursive-errors=no", *(folder / name for name in names))


def test_the_units_are_valid(tmp_path):
    done = verify(tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_misspelt_key_would_be_caught(tmp_path):
    assert verify(tmp_path, lambda text: text.replace("ProtectHome=", "ProtectHomes=")).returncode != 0


@pytest.mark.parametrize("name", SERVICES)
def test_exposure_is_2_or_less(name):
    done = analyze("security", "--offline=true", "--threshold=20", UNITS / name)
    assert done.returncode == 0, done.stdout
