"""What a column's heading says, and what the user said of it with `--column`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from edge_agent.core.errors import HistoryError
from training.tabular.numbers import plain

STAMP_NAMES = (
    *("time", "timestamp", "datetime", "dateandtime", "dateheure", "ts", "lastchanged", "lastupdated"),
    *(
        "createdat",
        "recordedat",
        "localtime",
        "utctime",
        "timeutc",
        "utc",
        "epoch",
        "unixtime",
        "zeitstempel",
    ),
    *("时间", "采集时间", "日期时间", "时间戳", "记录时间", "监测时间", "上报时间", "数据时间", "采样时间"),
)
DATE_NAMES = ("date", "day", "datum", "fecha", "日期", "采集日期", "监测日期")
CLOCK_NAMES = ("hour", "heure", "timeofday", "uhrzeit", "zeit", "hora", "时刻", "小时")
TIME_NAMES = STAMP_NAMES + DATE_NAMES + CLOCK_NAMES
_BRACKETS = re.compile(r"[(\[{【]([^)\]}】]*)[)\]}】]")


def squashed(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", plain(name).casefold())


def bare(name: str) -> str:
    """The same, without anything in brackets or the number that tells repeated names apart."""
    return squashed(_BRACKETS.sub("", re.sub(r" #\d+$", "", plain(name))))


def bracketed(name: str) -> list[str]:
    return [part.strip() for part in _BRACKETS.findall(plain(name)) if part.strip()]


@dataclass(frozen=True)
class Choice:
    """One `--column ROLE=NAME[:UNIT]`. An empty name leaves the role out."""

    role: str
    text: str

    def among(self, names: Sequence[str]) -> tuple[str, str] | None:
        """The name that is meant, and the unit given for it."""
        stem, _, unit = self.text.rpartition(":")
        for wanted, given in ((self.text, ""), (stem, unit.strip())):
            for same in (str, squashed, bare):
                found = [name for name in names if same(wanted) and same(name) == same(wanted)]
                if len(found) == 1:
                    return found[0], given
        return None


def check_roles(columns: Sequence[str] | None, roles: Sequence[str]) -> None:
    if unknown := [choice.role for choice in parse_choices(columns) if choice.role not in roles]:
        raise HistoryError(f"--column {unknown[0]}=...: unknown role; use one of {', '.join(roles)}")


def parse_choices(columns: Sequence[str] | None) -> list[Choice]:
    choices = []
    for column in columns or ():
        role, equals, text = column.partition("=")
        if not equals or not role.strip():
            raise HistoryError(f"--column {column!r}: write it as ROLE=NAME, such as temperature=T1")
        choices.append(Choice(role.strip().lower(), text.strip()))
    return choices
