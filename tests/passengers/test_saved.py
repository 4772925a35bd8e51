"""Model files, and outputs that would destroy an input."""

from pathlib import Path

import pytest

from edge_agent.core.errors import BundleError, UserError
from tests.passengers import made


@pytest.fixture
def model(train):
    made.counts(3).to_csv("counts.csv", index=False)
    train("flow fit counts.csv --out model.json")
    return Path("model.json")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-40], "cut short"),
        (lambda text: text.replace("3600", "1800"), "changed or damaged"),
        (lambda text: text.replace('"format":1', '"format":2'), "of format 1"),
        (lambda text: text.replace('"flow"', '"ridership"'), "not a flow model"),
        (lambda text: "[" * 100_000, "not a model file"),
        (lambda text: "[1]", "not a model file"),
    ],
)
def test_a_damaged_or_foreign_model_is_refused(train, model, spoil, message):
    model.write_text(spoil(model.read_text()))
    with pytest.raises(BundleError, match=f"model.json: .*{message}.*edge-train flow fit"):
        train("flow predict --model model.json")


@pytest.mark.parametrize(
    "command",
    ["fit counts.csv --out ./counts.csv", "predict --model model.json --out model.json"],
)
def test_no_output_replaces_an_input(train, model, command):
    before = model.read_text(), Path("counts.csv").read_text()
    with pytest.raises(UserError, match="would overwrite"):
        train(f"flow {command}")
    assert (model.read_text(), Path("counts.csv").read_text()) == before
