"""Each mistake in a file is said once, in the file's own terms."""

from typing import Annotated, Literal

import pytest
from pydantic import BeforeValidator, Field, ValidationError

from edge_agent.core.schema import Strict, explain, written_as


class Register(Strict):
    address: int = Field(ge=0)


class Site(Strict):
    timezone: str = "UTC"
    country: Annotated[str, written_as("[A-Z]{2}", 'a code such as "CN"')] | None = None
    code: str = Field("a", pattern="^[a-z]+$")
    mode: Literal["shadow", "active"] = "shadow"
    preset: str | tuple[str, ...] = ()
    point: str | Register = ""
    band: tuple[float, float] = (18, 26)
    share: float = Field(0.5, le=1)
    registers: Annotated[tuple[Register, ...], Field(min_length=1)] = (Register(address=0),)
    prices: Annotated[tuple[float, ...], BeforeValidator(lambda price: (price,) * 24)] = ()
    zones: dict[str, Register] = Field(default_factory=dict)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"timezone": 8}, "timezone: must be text in quotes"),
        ({"country": "China"}, 'country: must be a code such as "CN"'),
        ({"code": "A!"}, "code: has characters that it may not have, or too many or too few"),
        ({"mode": "on"}, "mode: must be 'shadow' or 'active'"),
        ({"preset": 3}, "preset: must be text in quotes or a list in square brackets"),
        ({"preset": ["a", 3]}, "preset.1: must be text in quotes"),
        ({"point": 3}, "point: must be text in quotes or a table of keys"),
        ({"point": {"address": -1}}, "point.address: must be at least 0"),
        ({"band": [18]}, "band: has too few entries"),
        ({"band": [1, 2, 3]}, "band: may have at most 2 entries"),
        ({"share": 20}, "share: must be at most 1"),
        ({"registers": []}, "registers: must not be empty"),
        ({"registers": [{}]}, "registers.0.address: is missing; add it"),
        ({"registers": [{"adress": 1}]}, "registers.0.adress: unknown key; write address"),
        ({"prices": "cheap"}, "prices: must be a number"),
        ({"zones": {"str": 1}}, "zones.str: must be a table of keys"),
        (
            {"zones": dict.fromkeys("abcde", 1)},
            "zones.a, zones.b, zones.c and 2 more: must be a table of keys",
        ),
    ],
)
def test_a_mistake_is_said_once_in_plain_words(given, message):
    with pytest.raises(ValidationError) as error:
        Site.model_validate(given)
    assert explain(error.value) == message
