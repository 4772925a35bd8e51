"""Commands after the state comes back from a backup, as the strictest receiver sees them."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.offline import Rig

ACTIVE, AIR = 'mode = "active"', {"temperature": 21, "co2": 600}
SECOND_ZONE = '[zones.deck]\nmode = "active"\n[[zones.deck.sensors]]\ntopic = "sensors/hall"'
STORE = "store.sqlite3"


def ignored(commands):
    """By a receiver of release 0.1.0's contract, which shuts out every epoch that it has left."""
    epoch, sequence, retired, refused = None, -1, set(), []
    for command in commands:
        if command["epoch"] in retired or (command["epoch"] == epoch and command["sequence"] <= sequence):
            refused.append(command)
        else:
            retired |= {epoch} - {command["epoch"]}
            epoch, sequence = command["epoch"], command["sequence"]
    return refused


def epochs(rig):
    return len({command["epoch"] for command in rig.commands})


def run(rig, steps=3):
    rig.restart()
    for _ in range(steps):
        rig.step(AIR)
    rig.close()


def whole_folder(backup, state):
    shutil.rmtree(state)
    shutil.copytree(backup, state)


def over_the_folder(backup, state):
    shutil.copytree(backup, state, dirs_exist_ok=True)


def store_alone(backup, state):
    with closing(sqlite3.connect(backup / STORE)) as old, closing(sqlite3.connect(state / STORE)) as new:
        old.backup(new)


def disk_image(backup, state):
    """No test can set a file's ctime back, so the store is given the one that the file has now."""
    store_alone(backup, state)
    with closing(sqlite3.connect(state / STORE)) as store, store:
        for witness in state.glob("last-command"):
            store.execute("REPLACE INTO facts VALUES ('witness_ctime', ?)", [witness.stat().st_ctime_ns])


def backed_up(folder):
    rig = Rig(folder, zone=ACTIVE)
    run(rig)
    return rig, shutil.copytree(folder / "state", folder / "backup"), folder / "state"


@pytest.mark.parametrize("restore", [whole_folder, over_the_folder, store_alone, disk_image])
def test_every_command_is_obeyed_after_one_backup_is_restored_twice(tmp_path, restore):
    rig, backup, state = backed_up(tmp_path)
    for _ in range(2):
        run(rig, 6)
        restore(backup, state)
    run(rig)
    assert rig.commands[-1]["setpoints"]
    assert not ignored(rig.commands)


@pytest.mark.parametrize(("restore", "age_s"), [(whole_folder, 0), (store_alone, 0), (disk_image, 86_400)])
def test_a_backup_does_not_bring_back_an_epoch_that_receivers_have_left(tmp_path, restore, age_s):
    rig, backup, state = backed_up(tmp_path)
    (state / STORE).write_bytes(b"damaged" * 1_000)
    run(rig)
    rig.clock.advance(age_s)
    restore(backup, state)
    run(rig)
    assert not ignored(rig.commands)


def test_restarts_and_outages_use_no_epoch_and_a_restore_uses_one_for_all_zones(tmp_path):
    rig = Rig(tmp_path, zone=ACTIVE, extra=SECOND_ZONE)
    for outage_s in (0, 0, 600, 8 * 3_600, 0):
        rig.clock.advance(outage_s)
        run(rig, 1)
    assert epochs(rig) == 1
    whole_folder(shutil.copytree(tmp_path / "state", tmp_path / "backup"), tmp_path / "state")
    run(rig)
    run(rig)
    assert epochs(rig) == 2


def test_releases_that_the_store_could_not_record_use_up_their_numbers(tmp_path):
    rig = Rig(tmp_path, zone=ACTIVE)
    rig.step(AIR)
    for read_only in (True, True, False, False, False):
        with rig.gateway.store.database.transaction() as sql:
            sql.execute(f"PRAGMA query_only = {read_only}")
        rig.step(AIR)
    assert [bool(rig.commands[index]["setpoints"]) for index in (1, 2, -1)] == [False, False, True]
    assert (ignored(rig.commands), epochs(rig)) == ([], 1)
