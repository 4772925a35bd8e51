"""The base of everything parsed from users' files, and how its errors are worded."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo


def beside_file(path: Path, info: ValidationInfo) -> Path:
    """A path in a config is relative to the config's folder."""
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path


LocalPath = Annotated[Path, AfterValidator(beside_file)]


class Strict(BaseModel):
    """Immutable, with unknown keys and non-finite numbers refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def explain(error: ValidationError) -> str:
    """Each fault with its place. Values are left out, since one may be a secret."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False):
        place = ".".join(str(part) for part in fault["loc"] if part != "[key]")
        cause = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            cause = "unknown key; remove it or check its spelling"
        faults.append(f"{place}: {cause}" if place else cause)
    return "; ".join(faults)
