"""Small trained bundles and models. Each is trained once, and kept until the code that made it changes."""

import fcntl
import hashlib
import json
import shutil
from pathlib import Path

from edge_agent.core.calendar import Calendar
from edge_agent.core.times import iso
from tests.synthetic import synthetic_history

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / ".pytest_cache" / "bundles"
SOURCES = (
    "edge_agent/forecasting/**/*.py",
    "training/forecasting/**/*.py",
    "training/**/*.npz",
    "tests/synthetic.py",
    "tests/bundles.py",
)


def cached(kind, sources, write):
    """A path that `write` has filled, since the files that match `sources` last changed."""
    files = sorted(path for pattern in sources for path in ROOT.glob(pattern) if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]
    path = CACHE / kind / digest / "made"
    (CACHE / kind).mkdir(parents=True, exist_ok=True)
    with (CACHE / kind / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # other workers wait here for the first
        if not path.exists():
            for stale in sorted((CACHE / kind).glob("*/"), key=lambda each: each.stat().st_mtime)[:-5]:
                shutil.rmtree(stale)
            path.parent.mkdir(exist_ok=True)
            write(path)
    return path


def small_bundle(step_s=300, method="cascade"):
    """The folder of a bundle for UTC, trained on the first 1,440 steps of `synthetic_history(step_s=step_s)`.

    It is shared between tests, so copy it before changing it.
    """

    def write(folder):
        from training.forecasting.fit import fit_bundle

        history = synthetic_history(1_440 * step_s / 86_400, step_s)
        fit_bundle(history, folder, Calendar(), method=method, effort=0.05)

    return cached(f"{method}-{step_s}", SOURCES, write)


def serve_model(folder, model, system="hall"):
    """Put a building model where the tests' usual config looks for it."""
    (folder / "state/buildings" / system).mkdir(parents=True, exist_ok=True)
    (folder / "state/buildings" / system / "building.json").write_text(model.model_dump_json())


def put_model(bundle, model):
    """Give a bundle this building model, as `fit` would."""
    content, hashes = (
        model.model_dump_json().encode(),
        json.loads((bundle / "manifest.json").read_text())["hashes"],
    )
    (bundle / "building.json").write_bytes(content)
    amend(bundle, format=2, hashes=hashes | {"building.json": hashlib.sha256(content).hexdigest()})


def amend(bundle, **changes):
    """Change a manifest, and give it its version by release 0.1.0's digest."""
    manifest = json.loads((bundle / "manifest.json").read_text()) | changes
    del manifest["version"]
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()[:6]
    manifest["version"] = f"{iso(manifest['trained_until'])[:10]}-{digest}"
    (bundle / "manifest.json").write_text(json.dumps(manifest))
