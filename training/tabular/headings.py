"""What a column's heading says, and what the user said of it with `--column`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from edge_agent.core.errors import HistoryError
from edge_agent.core.numbers import plain

STAMP_NAMES = (
    *("time", "timestamp", "datetime", "dateandtime", "dateheure", "ts", "lastchanged", "lastupdated"),
    *("createdat", "recordedat", "localtime", "utctime", "timeutc", "utc", "epoch", "unixtime"),
    *(
        "zeitstempel",
        "时间",
        "采集时间",
        "日期时间",
        "时间戳",
        "记录时间",
        "监测时间",
        "上报时间",
        "数据时间",
    ),
    "采样时间",
)
DATE_NAMES = ("date", "day", "datum", "fecha", "日期", "采集日期", "监测日期")
CLOCK_NAMES = ("hour", "heure", "timeofday", "uhrzeit", "zeit", "hora", "时刻", "小时")
TIME_NAMES = STAMP_NAMES + DATE_NAMES + CLOCK_NAMES
FILE_ROLES = ("sheet", "decimal")  # these say how to read a file, and name no column
DECIMAL_MARKS = {"point": ".", "dot": ".", ".": ".", "comma": ",", ",": ","}
_BRACKETS = re.compile(r"[(\[{【]([^)\]}】]*)[)\]}】]")


@lru_cache(maxsize=16_384)
def squashed(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", plain(name).casefold())


def bare(name: str) -> str:
    """The same, without anything in brackets or the number that tells repeated names apart."""
    return squashed(unbracketed(name))


def unbracketed(name: str) -> str:
    return _BRACKETS.sub("", re.sub(r" #\d+$", "", plain(name))).strip()


def bracketed(name: str) -> list[str]:
    return [part.strip() for part in _BRACKETS.findall(plain(name)) if part.strip()]


@dataclass(frozen=True)
class Choice:
    """One `--column ROLE=NAME[:UNIT]`. An empty name leaves the role out."""

    role: str
    text: str

    def among(self, names: Sequence[str]) -> tuple[str, str] | None:
        """The name that is meant, and the unit given for it. The closest spelling wins."""
        stem, _, unit = self.text.rpartition(":")
        readings = [(self.text, ""), (stem, unit.strip())]
        if stem and not squashed(unit):
            readings.reverse()  # without its punctuation, "Damper:%" would match whole and lose its unit
        for same in (str, squashed, bare, _keyed):
            for wanted, given in readings:
                key = squashed(wanted) if same is _keyed else same(wanted)
                if key and len(found := [name for name in names if same(name) == key]) == 1:
                    return found[0], given
        return None


def _keyed(name: str) -> str:
    """Point_1, of a column that a key above the table has named "HALL.RMT (Point_1)"."""
    return squashed(found[1]) if (found := re.search(r" \(([^\W\d]+ ?\d+)\)$", name)) else ""


def check_roles(columns: Sequence[str] | None, roles: Sequence[str]) -> None:
    known = (*roles, *FILE_ROLES)
    if unknown := [choice.role for choice in parse_choices(columns) if choice.role not in known]:
        raise HistoryError(f"--column {unknown[0]}=...: unknown role; use one of {', '.join(known)}")


def parse_choices(columns: Sequence[str] | None) -> list[Choice]:
    choices: list[Choice] = []
    for column in columns or ():
        role, equals, text = column.partition("=")
        if not equals or not role.strip():
            raise HistoryError(f"--column {column!r}: write it as ROLE=NAME, such as temperature=T1")
        role, text = role.strip().lower(), text.strip()
        if role == "decimal" and not (text := DECIMAL_MARKS.get(text.lower(), "")):
            raise HistoryError(f"--column {column!r}: say --column decimal=point or --column decimal=comma")
        if not text:  # going without undoes the role's earlier choices
            choices = [choice for choice in choices if choice.role != role]
        choices.append(Choice(role, text))
    return choices
