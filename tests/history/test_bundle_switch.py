"""The switch of a zone's bundle, and its undoing."""

import threading
from pathlib import Path

import pytest

from edge_agent.core.errors import BundleError
from edge_agent.storage import bundles
from edge_agent.storage.bundles import (
    KEPT_VERSIONS,
    PAUSE_S,
    promote,
    read_record,
    roll_back,
    versions_folder,
)


@pytest.fixture
def link(tmp_path):
    return tmp_path / "models" / "hall"


def serve(link, version, **options):
    promote(link, {"manifest.json": version.encode()}, version, **options)


def by_hand(folder, version):
    folder.mkdir(parents=True)
    (folder / "manifest.json").write_text(version)


def serving(link):
    return (link / "manifest.json").read_text()


def test_rollbacks_walk_back_to_the_baseline(link):
    serve(link, "a")
    serve(link, "b")
    assert serving(link) == "b"
    assert roll_back(link, 0).endswith("-a")
    assert serving(link) == "a"
    assert roll_back(link, 0) == "the baseline"
    assert not link.is_symlink()
    with pytest.raises(BundleError, match="nothing to undo"):
        roll_back(link, 0)


def test_a_rolled_back_version_is_never_returned_to(link):
    serve(link, "a")
    serve(link, "bad")
    roll_back(link, 1_000)
    assert read_record(link).paused_until(2_000) == 1_000 + PAUSE_S
    assert read_record(link).paused_until(1_000 + PAUSE_S) is None
    serve(link, "fitted by hand")
    assert read_record(link).paused_until(2_000)
    serve(link, "retrained", seen=read_record(link))
    assert read_record(link).paused_until(2_000) is None
    assert [roll_back(link, 0) and serving(link) for _ in range(2)] == ["fitted by hand", "a"]


def test_a_plain_folder_becomes_the_first_version(link):
    by_hand(link, "fitted")
    serve(link, "a")
    assert serving(link) == "a"
    roll_back(link, 0)
    assert serving(link) == "fitted"


def test_a_plain_folder_is_not_lost_if_its_switch_is_cut_short(link, monkeypatch):
    by_hand(link, "fitted")
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda path, to: 1 / 0 if to == link else replace(path, to))
        serve(link, "a")
    assert not link.exists()
    serve(link, "b")
    assert [roll_back(link, 0) and serving(link) for _ in range(2)] == ["a", "fitted"]


def test_an_artefact_may_have_any_files_and_an_empty_folder_is_no_version(link):
    link.mkdir(parents=True)
    for version in "ab":
        promote(link, {"building.toml": version.encode()}, version)
    roll_back(link, 0)
    assert (link / "building.toml").read_text() == "a"
    assert roll_back(link, 0) == "the baseline"


def test_a_folder_of_other_things_is_left_alone(link):
    by_hand(link / "platform", "other")
    with pytest.raises(BundleError, match="more than a model"):
        serve(link, "a")
    assert serving(link / "platform") == "other"


def test_old_versions_go_but_a_folder_that_was_only_linked_stays(link):
    by_hand(link.parent / "mine", "mine")
    link.symlink_to("mine")
    for number in range(9):
        serve(link, str(number))
    assert len(list(versions_folder(link).glob("*/"))) == KEPT_VERSIONS
    assert serving(link.parent / "mine") == "mine"
    for _ in range(KEPT_VERSIONS - 1):
        roll_back(link, 0)
    with pytest.raises(BundleError, match="oldest"):
        roll_back(link, 0)
    assert serving(link) == "4"


def test_a_reader_always_finds_a_bundle(link):
    serve(link, "fitted")
    switcher = threading.Thread(target=lambda: [serve(link, str(number)) for number in range(4)])
    switcher.start()
    while switcher.is_alive():
        assert serving(link) in ("fitted", "0", "1", "2", "3")
    assert serving(link) == "3"


def test_a_promotion_cut_short_changes_nothing(link, monkeypatch):
    serve(link, "a")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(bundles, "_point", lambda *_: 1 / 0)
        serve(link, "never served")
    assert serving(link) == "a"
    serve(link, "b")
    roll_back(link, 0)
    assert serving(link) == "a"


def test_a_rollback_during_training_stops_the_promotion(link):
    serve(link, "a")
    serve(link, "b")
    seen = read_record(link)
    roll_back(link, 0)
    with pytest.raises(BundleError, match="was switched"):
        serve(link, "c", seen=seen)
    assert serving(link) == "a"


@pytest.mark.parametrize(
    "content", ["{", "[]", '{"format": 2}', '{"served": [1]}', '{"rolled_back_at": "x"}']
)
def test_a_damaged_record_is_named(link, content):
    serve(link, "a")
    (versions_folder(link) / "record.json").write_text(content)
    with pytest.raises(BundleError, match=r"record\.json is damaged"):
        roll_back(link, 0)
