"""Small trained bundles. Each is trained once, and kept until the code that made it changes."""

import fcntl
import hashlib
import json
import shutil
from pathlib import Path

from edge_agent.core.calendar import Calendar
from edge_agent.core.times import iso
from edge_agent.forecasting.models.manifest import Manifest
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


def small_bundle(step_s=300, method="cascade"):
    """The folder of a bundle for UTC, trained on the first 1,440 steps of `synthetic_history(step_s=step_s)`.

    It is shared between tests, so copy it before changing it.
    """
    files = sorted(path for pattern in SOURCES for path in ROOT.glob(pattern) if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]
    kind = CACHE / f"{method}-{step_s}"
    folder = kind / digest / "bundle"
    kind.mkdir(parents=True, exist_ok=True)
    with (kind / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # other workers wait here for the first
        if not folder.exists():
            from training.forecasting.fit import fit_bundle

            for stale in sorted(kind.glob("*/"), key=lambda path: path.stat().st_mtime)[:-5]:
                shutil.rmtree(stale)
            history = synthetic_history(1_440 * step_s / 86_400, step_s)
            fit_bundle(history, folder, Calendar(), method=method, effort=0.05)
    return folder


def serve_model(folder, model):
    """Write a bundle with this zone model to `folder`, and return the config's line for it."""
    shutil.copytree(small_bundle(), folder / "model")
    path = folder / "model/manifest.json"
    manifest = Manifest.model_validate_json(path.read_bytes())
    manifest = manifest.model_copy(update={"zone_model": model.model_dump(mode="json")})
    path.write_text(manifest.model_copy(update={"version": manifest.own_version}).model_dump_json())
    return 'bundle = "model"'


def amend(bundle, **changes):
    """Change a manifest, and give it its version by release 0.1.0's digest."""
    manifest = json.loads((bundle / "manifest.json").read_text()) | changes
    del manifest["version"]
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()[:6]
    manifest["version"] = f"{iso(manifest['trained_until'])[:10]}-{digest}"
    (bundle / "manifest.json").write_text(json.dumps(manifest))
