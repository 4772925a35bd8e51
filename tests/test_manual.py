"""The manual's generated page is current, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest

from docs import config_keys
from edge_agent.config import Config
from edge_agent.core.alarms import AlarmKind

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_config_key_has_a_description():
    models = [Config, *(section.model for section in config_keys.sections())]
    fields = {f"{model.__name__}.{key}": info for model in models for key, info in model.model_fields.items()}
    assert "PointSettings.address" in fields
    assert [name for name, info in fields.items() if not info.description] == []


def test_the_page_of_config_keys_is_current():
    is_current = config_keys.PAGE.read_text(encoding="utf-8") == config_keys.page()
    assert is_current, "run `python -m docs.config_keys`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_index_links_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / path for path in re.findall(r"\]\(([^)#\s]+)", prose(index))}
    assert set(PAGES[2:]) - linked == {index}


def test_the_pages_that_code_and_units_name_exist():
    folders = ("edge_agent", "training", "deploy", "systemd", "benchmarks")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file()]
    named = {
        name.decode()
        for file in files
        if file.suffix != ".pyc"
        for name in re.findall(rb"docs/[\w/-]+\.md", file.read_bytes())
    }
    assert named and [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("name", ["configuration", "control", "sensors", "tariffs", "weather", "bridge"])
def test_the_config_examples_load(name):
    station = {"station": {"name": "qinghe", "timezone": "UTC"}, "mqtt": {"url": "mqtt://127.0.0.1"}}
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.stem == name)
    examples = [tomllib.loads(block) for block in re.findall(r"(?s)```toml\n(.*?)```", text)]
    assert examples
    for example in examples:
        if tariff := example.get("zones", {}).get("hall", {}).get("tariff"):
            tariff.setdefault("per_kwh", 1)  # some examples show only a period or a demand charge
        Config.model_validate(station | {"zones": {"hall": {}}} | example, context={"unfinished": True})


def test_every_kind_of_alarm_is_explained():
    manual = "".join(prose(page) for page in PAGES if page.stem in ("failures", "faults", "bridge"))
    assert [kind for kind in AlarmKind if f"`{kind}`" not in manual] == []
