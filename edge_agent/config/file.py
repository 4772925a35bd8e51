"""Reading the config from its TOML file, with each mistake said in the terms of that file."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from edge_agent.config.whole import Config
from edge_agent.core.errors import ConfigError
from edge_agent.core.schema import explain

MAX_CHARACTERS = 2_000_000
_TOML_HINT = "look there for missing or curly quotes, and for pasted spaces"


def load_config(path: Path, named_paths: list[Path] | None = None, unfinished: bool = False) -> Config:
    """Each path that the config names is added to `named_paths`.

    In an `unfinished` config, a zone may still have no readings.
    """
    return parse_config(read_config_text(path), path, named_paths, unfinished)


def read_config_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise ConfigError(
            f"{path}: {error.strerror}; give --config the path of a readable TOML file"
        ) from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    if len(content) > MAX_CHARACTERS:
        raise ConfigError(f"{path}: larger than {MAX_CHARACTERS:,} characters; is this the config file?")
    return content


def parse_config(
    content: str, path: Path, named_paths: list[Path] | None = None, unfinished: bool = False
) -> Config:
    context = {"folder": path.absolute().parent, "named_paths": [] if named_paths is None else named_paths}
    try:
        return Config.model_validate(tomllib.loads(content), context=context | {"unfinished": unfinished})
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}; {_TOML_HINT}") from None
    except ValidationError as error:
        raise ConfigError(f"{path}: {explain(error)}") from None
