"""Backup and restore: what comes back, what is left alone, and a daemon that runs meanwhile."""

import json
import shutil
import zipfile

import pytest

from edge_agent.config import load_config
from edge_agent.core.errors import UserError
from edge_agent.operating.backup import back_up
from edge_agent.operating.restore import restore
from edge_agent.storage.bundles import promote, roll_back
from edge_agent.storage.events import EventBook, read_events
from edge_agent.storage.store import read_history
from tests.daemon.test_restore import ignored
from tests.daemons import COMMAND, Agent, edge_agent, write_config
from tests.offline import START, Rig
from tests.operating.test_events import event

ZONE = 'mode = "active"\nbundle = "models/hall"\nexpected_passengers = "expected.csv"'
AIR = {"temperature": 22, "co2": 500}


def site(folder, **config):
    """In service, with two versions of each model and an event."""
    rig = Rig(folder, zone=ZONE, **config)
    (folder / "expected.csv").write_text("time,zone,passengers\n")
    for link in (folder / "models/hall", folder / "state/buildings/hall"):
        for version in ("old", "new"):
            promote(link, {"model.json": version.encode()}, version)
    EventBook(rig.config).add(event(START, START + 86_400, band=(20, 24)))
    for _ in range(3):
        rig.step(AIR)
    return rig


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("store."))
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_new_gateway_gets_the_config_store_events_and_every_version(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    rig = site(old)
    back_up(old / "station.toml", tmp_path / "backup.zip", START)
    rig.close()
    shutil.rmtree(old)
    restore(tmp_path / "backup.zip", new / "etc.toml", START)
    state = load_config(new / "etc.toml").station.state_dir
    assert read_history(state, "hall", 300)["temperature"].tolist() == [22] * 3
    assert read_events(state / "events.json")[0].band == (20, 24) and (new / "expected.csv").exists()
    for link in (new / "models/hall", state / "buildings/hall"):
        assert (link / "model.json").read_text() == "new"
        roll_back(link, START)
        assert (link / "model.json").read_text() == "old"
    assert (tmp_path / "backup.zip").stat().st_mode & 0o777 == 0o600


def test_a_private_key_is_left_out(tmp_path):
    influx = (
        '[influxdb]\nurl = "https://127.0.0.1:1"\nbucket = "b"\ncert_file = "c.pem"\nkey_file = "state/k.pem"'
    )
    Rig(tmp_path, extra=influx).close()
    for name in ("c.pem", "state/k.pem"):
        (tmp_path / name).write_text(name)
    assert back_up(tmp_path / "station.toml", tmp_path / "b.zip", START).private_keys == [
        tmp_path / "state/k.pem"
    ]
    names = [name.rpartition("/")[2] for name in zipfile.ZipFile(tmp_path / "b.zip").namelist()]
    assert ("c.pem" in names, "k.pem" in names) == (True, False)


def test_what_is_replaced_is_kept_and_later_commands_are_obeyed(tmp_path):
    rig, backup = site(tmp_path), tmp_path / "backup.zip"
    back_up(tmp_path / "station.toml", backup, START)
    for attempt in range(2):
        promote(tmp_path / "models/hall", {"model.json": b"later"}, "later")
        rig.step(AIR)
        rig.close()
        kept_in = restore(backup, tmp_path / "station.toml", START + attempt).kept_in
        rig.restart()
        rig.step(AIR)
    assert rig.commands[-1]["setpoints"] and not ignored(rig.commands)
    assert (tmp_path / "models/hall/model.json").read_text() == "new"
    assert [(each / "hall/model.json").read_text() for each in kept_in if each.parent.name == "models"] == [
        "later"
    ]


def flip_a_byte(backup):
    member = next(each for each in zipfile.ZipFile(backup).infolist() if each.filename.endswith("sqlite3"))
    content = bytearray(backup.read_bytes())
    content[member.header_offset + member.compress_size // 2] ^= 0xFF
    backup.write_bytes(content)


def with_manifest(change):
    def rewrite(backup):
        with zipfile.ZipFile(backup) as file:
            members = {name: file.read(name) for name in file.namelist()}
        manifest = json.loads(members["manifest.json"])
        with zipfile.ZipFile(backup, "w") as file:
            for name, content in (members | {"manifest.json": json.dumps(manifest | change)}).items():
                file.writestr(name, content)

    return rewrite


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (flip_a_byte, "is damaged"),
        (lambda backup: backup.write_bytes(backup.read_bytes()[:-100]), "is damaged"),
        (with_manifest({"format": 2}), "of a later format"),
        (with_manifest({"station": "xierqi"}), "is of station xierqi"),
        (
            with_manifest({"roots": [{"path": "models/x", "files": {"station.toml": "../../x"}}]}),
            "is damaged",
        ),
    ],
)
def test_a_backup_that_cannot_be_used_changes_nothing(tmp_path, spoil, cause):
    folder, backup = tmp_path / "site", tmp_path / "backup.zip"
    site(folder).close()
    back_up(folder / "station.toml", backup, START)
    spoil(backup)
    before = contents(folder), sorted(folder.rglob("*"))
    with pytest.raises(UserError, match=cause):
        restore(backup, folder / "station.toml", START)
    assert (contents(folder), sorted(folder.rglob("*"))) == before


def test_a_damaged_store_or_a_slip_in_out_costs_no_file(tmp_path):
    site(tmp_path).close()
    config, backup = tmp_path / "station.toml", tmp_path / "backup.zip"
    with pytest.raises(UserError, match="is no backup"):
        back_up(config, config, START)
    back_up(config, backup, START)
    good = backup.read_bytes()
    (tmp_path / "state/store.sqlite3").write_bytes(b"damaged" * 1_000)
    with pytest.raises(UserError, match="no backup was made"):
        back_up(config, backup, START)
    assert backup.read_bytes() == good


def test_both_commands_work_beside_a_running_daemon(tmp_path, mosquitto, peer):
    zone = 'mode = "active"\nlimits.stale_steps = 100'
    config, backup = write_config(tmp_path, mosquitto, zone=zone), tmp_path / "backup.zip"
    with Agent(config) as agent:
        peer.next(COMMAND, lambda each: each["setpoints"], lambda: peer.publish("sensors/hall", AIR))
        first = len(peer.seen[COMMAND])
        assert edge_agent("backup", "--config", config, "--out", backup).returncode == 0
        write_config(tmp_path, mosquitto, zone=f"{zone}\nbands.open = [19, 26]")
        epoch = peer.next(COMMAND, lambda each: each["setpoints"]["heating_setpoint"] == 19)["epoch"]
        assert all(each["setpoints"] for each in peer.seen[COMMAND][first:])
        assert "READY=1" in agent.notices  # which also empties their short queue
        done = edge_agent("restore", backup, "--config", config)
        assert "The agent is starting again." in done.stdout, done.stderr
        after = peer.next(
            COMMAND, lambda each: each["setpoints"] and each["epoch"] != epoch, lambda: agent.notices
        )
        assert after["setpoints"]["heating_setpoint"] == 18
        assert (agent.notices.count("READY=1"), "STOPPING=1" in agent.notices) == (2, False)
        assert agent.stop() == 0
    assert not ignored(peer.seen[COMMAND])
