"""Writing a system's building model. It is switched in by its link, so a rollback can undo it."""

import os
from functools import partial
from pathlib import Path

from edge_agent.building.parameters import BuildingModel
from edge_agent.config import Config
from edge_agent.control.system import System
from edge_agent.forecasting.models.manifest import BUILDING
from edge_agent.serving import load_building_model
from edge_agent.storage import bundles


def model_files(model: BuildingModel) -> dict[str, bytes]:
    return {BUILDING: model.model_dump_json(indent=1).encode()}


def write_model(
    site: Config, system: System, model: BuildingModel, seen: bundles.Record | None = None
) -> Path:
    """Raises BundleError, and switches nothing, if the daemon would refuse the model."""
    link = Path(os.path.abspath(site.building_model_path(system.name)))  # noqa: PTH100, since resolve() would follow the link
    bundles.promote(link, model_files(model), model.version, seen, partial(load_building_model, site, system))
    return link
