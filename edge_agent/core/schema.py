"""The base of everything parsed from users' files, and how its errors are worded.

Pydantic reports a fault once for each type that a key may have, again for the list around it, and in
Python's terms. `explain` says each mistake once, in the terms of the file.
"""

import difflib
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

MAX_FAULTS = 10
MAX_PLACES = 3  # that are listed for one cause

# By pydantic's type of error. Braces are filled from its context.
_KINDS = {
    "text in quotes": "string_type path_type",
    "a number": "float_type float_parsing finite_number decimal_type decimal_parsing",
    "a whole number": "int_type int_parsing int_from_float int_parsing_size",
    "true or false": "bool_type bool_parsing",
    "a list in square brackets": "list_type tuple_type set_type frozen_set_type",
    "a table of keys": "dict_type model_type model_attributes_type dataclass_type",
    "a date like 2026-07-13": "date_type date_parsing date_from_datetime_parsing",
    "a time like 08:30": "time_type time_parsing",
    "{expected}": "literal_error enum",
}
_KIND_OF = {error: kind for kind, errors in _KINDS.items() for error in errors.split()}
_CAUSES = {
    "missing": "is missing; add it",
    "extra_forbidden": "unknown key; remove it or check its spelling",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "multiple_of": "must be a multiple of {multiple_of}",
    "string_too_short": "must have at least {min_length} characters",
    "string_too_long": "may have at most {max_length} characters",
    "too_short": "must have at least {min_length} entries",
    "too_long": "may have at most {max_length} entries",
    "string_pattern_mismatch": "has characters that it may not have, or too many or too few",
    "union_tag_invalid": "{discriminator} must be one of {expected_tags}",
    "union_tag_not_found": "lacks the key {discriminator}; add it",
}
_TYPE_NAME = re.compile(r"str|int|float|bool|date|time|constrained-\w+|[\w-]+\[.*\]")


def beside_file(path: Path, info: ValidationInfo) -> Path:
    """A path in a config is relative to the config's folder."""
    context = info.context or {}
    found: Path = context.get("folder", Path()) / path
    context.get("named_paths", []).append(found)
    return found


LocalPath = Annotated[Path, AfterValidator(beside_file)]


class Strict(BaseModel):
    """Immutable, with unknown keys and non-finite numbers refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def written_as(pattern: str, form: str) -> AfterValidator:
    """For a text that must match a pattern. `form` says it in words, such as 'a code like "CN"'."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {form}")
        return text

    return AfterValidator(check)


@dataclass(frozen=True)
class _Fault:
    place: tuple[str | int, ...]
    type: str
    cause: str  # for a value of the wrong kind, the kind that is wanted


def explain(error: ValidationError) -> str:
    """Each mistake with its place. Values are left out, since one may be a secret."""
    details = error.errors(include_input=False, include_url=False)[:2_000]
    places = defaultdict(list)
    for fault in _without_echoes(_without_alternatives([_fault(each) for each in details])):
        cause = f"must be {fault.cause}" if fault.type in _KIND_OF else fault.cause
        places[cause].append(fault.place)
    said = [f"{listed}: {cause}" if (listed := _listed(where)) else cause for cause, where in places.items()]
    return "; ".join(said[:MAX_FAULTS] + [f"and {len(said) - MAX_FAULTS} more"] * (len(said) > MAX_FAULTS))


def _fault(error: ErrorDetails) -> _Fault:
    place, kind = tuple(part for part in error["loc"] if part != "[key]"), error["type"]
    context = {
        key: f"{value:.15g}" if isinstance(value, float) else value
        for key, value in error.get("ctx", {}).items()
    }
    if kind.endswith("too_short") and context["min_length"] == 1:
        return _Fault(place, kind, "must not be empty")
    if kind == "missing" and place and isinstance(place[-1], int):
        return _Fault(place[:-1], kind, "has too few entries")
    wording = _KIND_OF.get(kind) or _CAUSES.get(kind)
    own = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return _Fault(place, kind, wording.format(**context) if wording else own)


def _without_alternatives(faults: list[_Fault], depth: int = 0) -> list[_Fault]:
    """A key that may be of several types has faults under the name of each. The likeliest type's are kept.

    All these faults have the same place up to `depth`.
    """
    branches = defaultdict(list)
    for fault in faults:
        branches[fault.place[depth : depth + 1]].append(fault)
    here = branches.pop((), [])
    deeper = [_without_alternatives(branch, depth + 1) for branch in branches.values()]
    if len(branches) < 2 or not all(_names_a_type(part) for (part,) in branches):
        return here + [fault for branch in deeper for fault in branch]
    deeper = [[replace(f, place=f.place[:depth] + f.place[depth + 1 :]) for f in branch] for branch in deeper]
    right_kind = [
        branch for branch in deeper if branch[0].type not in _KIND_OF or len(branch[0].place) > depth
    ]
    if right_kind:
        return here + min(right_kind, key=len)
    kinds = dict.fromkeys(branch[0].cause for branch in deeper)
    return [*here, replace(deeper[0][0], cause=" or ".join(kinds))]


def _names_a_type(part: str | int, base: type[BaseModel] = Strict) -> bool:
    if _TYPE_NAME.fullmatch(str(part)) or part == base.__name__:
        return True
    return any(_names_a_type(part, model) for model in base.__subclasses__())


def _without_echoes(faults: list[_Fault]) -> list[_Fault]:
    """A list is not too short because its entry is wrong, and a key is not missing if it is misspelt."""
    around = {fault.place[:end] for fault in faults for end in range(len(fault.place))}
    faults = [fault for fault in faults if not (fault.type == "too_short" and fault.place in around)]
    missing = {fault.place for fault in faults if fault.type == "missing"}
    kept, misspelt = [], set()
    for fault in faults:
        table, key = fault.place[:-1], str(fault.place[-1:] and fault.place[-1])
        wanted = [str(place[-1]) for place in missing if place and place[:-1] == table]
        if fault.type == "extra_forbidden" and (close := difflib.get_close_matches(key.lower(), wanted, 1)):
            misspelt.add((*table, close[0]))
            fault = replace(fault, cause=f"unknown key; write {close[0]}")
        kept.append(fault)
    return [fault for fault in kept if not (fault.type == "missing" and fault.place in misspelt)]


def _listed(places: list[tuple[str | int, ...]]) -> str:
    """Many entries of one list are named by the list, as one price may have been copied to every hour."""
    lists = [place[:-1] for place in places if place and isinstance(place[-1], int)]
    places = [place[:-1] if lists.count(place[:-1]) > MAX_PLACES else place for place in places]
    names = list(dict.fromkeys(".".join(map(str, place)) for place in places))
    more = f" and {len(names) - MAX_PLACES} more" if len(names) > MAX_PLACES else ""
    return ", ".join(names[:MAX_PLACES]) + more
