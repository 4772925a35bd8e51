import json
import shutil
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pytest

from edge_agent.core.calendar import Calendar
from edge_agent.core.errors import BundleError
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.models.bundle import MAX_FILE_BYTES, load_bundle
from edge_agent.forecasting.models.runtime import Network
from edge_agent.storage.bundles import roll_back, versions_folder
from tests.bundles import small_bundle
from training.forecasting.bundle_writer import write_bundle

FILES = ("manifest.json", "network.onnx", "booster.txt")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(small_bundle(), tmp_path / "hall")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["removed", "emptied", "cut", "oversized"])
def test_a_damaged_file_is_refused_by_name(folder, name, damage):
    path = folder / name
    with path.open("r+b") as file:
        file.truncate({"cut": path.stat().st_size // 2, "oversized": MAX_FILE_BYTES + 1}.get(damage, 0))
    if damage == "removed":
        path.unlink()
    with pytest.raises(BundleError, match=f"{name}.*edge-train fit"):
        load_bundle(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 3}, "format"), ({"step_s": 600}, "edited"), ({"hashes": {"../other": ""}}, "hashes")],
)
def test_an_edited_manifest_is_refused(folder, change, cause):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(BundleError, match=cause):
        load_bundle(folder)


@pytest.mark.parametrize("step_s", [600, 120])
def test_a_bundle_needs_steps_that_add_up_to_its_own(step_s):
    with pytest.raises(BundleError, match="steps of 300 s"):
        forecaster.check_fits(load_bundle(small_bundle()), step_s, Calendar())


def test_a_network_that_does_not_match_its_manifest_fails_before_it_serves():
    mismatched = replace(load_bundle(small_bundle()), network=load_bundle(small_bundle(300, "lstm")).network)
    with pytest.raises(BundleError, match="trial forecast"):
        forecaster.check_fits(mismatched, 300, Calendar())


@pytest.mark.parametrize("step_s", [1, 5, 60, 300, 3_600])
def test_the_window_is_bounded_at_any_step(step_s):
    assert forecaster.window_steps(load_bundle(small_bundle(3_600)), step_s) <= 12_000


def test_writing_replaces_a_bundle_and_keeps_the_old_one_to_roll_back_to(folder):
    write_bundle(folder, contents(small_bundle(300, "lstm")))
    assert contents(folder) == contents(small_bundle(300, "lstm"))
    roll_back(folder, 0)
    assert contents(folder) == contents(small_bundle())


def test_a_bundle_that_does_not_load_is_never_switched_in(folder):
    with pytest.raises(BundleError, match="is damaged"):
        write_bundle(folder, contents(small_bundle(300, "lstm")) | {"network.onnx": b"cut short"})
    assert (contents(folder), list(versions_folder(folder).iterdir())) == (contents(small_bundle()), [])


def test_a_loaded_network_keeps_no_second_copy_of_its_weights():
    graph = (small_bundle() / "network.onnx").read_bytes()
    references = sys.getrefcount(graph)
    _network = Network(graph)
    assert sys.getrefcount(graph) == references


def test_writing_over_a_link_keeps_what_it_pointed_to(folder):
    link = folder.with_name("link")
    link.symlink_to(folder)
    write_bundle(link, contents(small_bundle(300, "lstm")))
    assert (load_bundle(link).manifest.method, load_bundle(folder).manifest.method) == ("lstm", "cascade")


def test_a_folder_of_other_files_is_never_replaced(folder):
    (folder / "notes.txt").write_text("keep")
    with pytest.raises(BundleError, match="other than a bundle"):
        write_bundle(folder, contents(small_bundle()))
    assert (folder / "notes.txt").read_text() == "keep"


def test_the_c_api_predicts_what_lightgbm_does():
    reference = lightgbm.Booster(model_file=small_bundle() / "booster.txt")
    rows = np.random.default_rng(0).normal(size=(7, 3, reference.num_feature())).astype(np.float32)
    booster = load_bundle(small_bundle()).booster
    np.testing.assert_array_equal(booster(rows).ravel(), reference.predict(np.concatenate(rows)))
    with pytest.raises(ValueError, match="number of features"):
        booster(rows[..., 1:])
