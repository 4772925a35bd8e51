"""A trained model as a folder: a manifest, ONNX networks, LightGBM text and perhaps a building model."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from pydantic import ValidationError

from edge_agent.core.calendar import Calendar
from edge_agent.core.errors import BundleError, UserError
from edge_agent.core.schema import explain
from edge_agent.forecasting.days_ahead.model import DaysModel
from edge_agent.forecasting.models.manifest import (
    BOOSTER,
    BUILDING,
    DAYS_BOOSTER,
    DAYS_NETWORK,
    MANIFEST,
    NETWORK,
    Manifest,
)
from edge_agent.forecasting.models.runtime import Booster, Network

MAX_FILE_BYTES = 16 * 2**20
REMEDY = "copy the bundle again, or make a new one with `edge-train fit`"
# By hash. The two-day network is the same in every zone, so one copy serves them all.
_days_networks: WeakValueDictionary[str, Network] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Bundle:
    manifest: Manifest
    network: Network
    booster: Booster | None
    building_json: bytes | None = None
    days: DaysModel | None = None

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.manifest.timezone, self.manifest.country)


def load_bundle(path: Path) -> Bundle:
    """Read and verify a bundle, or raise BundleError."""
    folder = path.resolve()  # a symlink may be switched while the files are read
    try:
        manifest = Manifest.model_validate_json(read_file(folder / MANIFEST))
    except ValidationError as error:
        raise BundleError(f"{path / MANIFEST}: {explain(error)}; {REMEDY}") from None
    if manifest.version != manifest.own_version:
        raise BundleError(f"{path / MANIFEST} was damaged or edited after training; {REMEDY}")
    files: dict[str, bytes] = {name: read_file(folder / name) for name in manifest.hashes}
    for name, digest in manifest.hashes.items():
        if hashlib.sha256(files[name]).hexdigest() != digest:
            raise BundleError(f"{path / name} is damaged, as its hash differs from the manifest's; {REMEDY}")
    try:
        booster = Booster(files[BOOSTER].decode()) if BOOSTER in files else None
        return Bundle(
            manifest, Network(files[NETWORK]), booster, files.get(BUILDING), _days_model(manifest, files)
        )
    except UserError as error:
        raise BundleError(f"{path}: {error}") from None
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise BundleError(f"{path}: its models cannot be loaded ({error}); {REMEDY}") from None


def _days_model(manifest: Manifest, files: dict[str, bytes]) -> DaysModel | None:
    if not manifest.days_ahead:
        return None
    digest = manifest.hashes["days-network.onnx"]
    network = _days_networks[digest] = _days_networks.get(digest) or Network(files[DAYS_NETWORK])
    booster = Booster(files[DAYS_BOOSTER].decode()) if DAYS_BOOSTER in files else None
    return DaysModel(manifest.days_ahead, network, booster)


def read_file(path: Path) -> bytes:
    if not path.is_file():
        raise BundleError(f"{path} is missing; name a folder that `edge-train fit` wrote")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BundleError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MB; {REMEDY}")
        return path.read_bytes()
    except OSError as error:
        raise BundleError(f"{path}: {error.strerror}; let this user read it") from None
