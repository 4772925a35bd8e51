"""Numbers as people write them: either decimal mark, grouped thousands, a unit, a word for none."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

MISSING = frozenset(
    {"", "-", "--", "---", "—", "–", "/", "?", "na", "n/a", "n.a.", "nan", "nd", "n/d", "null", "none", "nil"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "\\n", "missing", "no data", "unavailable", "unknown"}
    | {"inf", "-inf", "<na>", "无", "空", "缺失", "缺测", "无数据", "离线"}
)
_NUMBER = re.compile(r"([-+]?)\s*(\d+(?:[ '’_]\d{3}(?!\d))*[\d.,]*|[.,]\d+)(e[-+]?\d+)?\s*([^\d\s].*)?", re.I)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WHOLE = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}

# Windows-1252 and GBK cannot be told apart in a file whose only such characters are in its units.
_UNITS_AS_GBK = str.maketrans({"癈": "°C", "癋": "°F", "篊": "°C", "礸": "µg", "砞": "³]", "º": "°"})


class AmbiguousNumberError(ValueError):
    """1,234 or 1.234, with nothing to say which mark is the decimal one."""


def plain(text: str) -> str:
    """Without full-width forms, odd spaces and the wrappers that keep a spreadsheet's cell as text."""
    if not text.isascii():
        text = (
            unicodedata.normalize("NFKC", text.translate(_UNITS_AS_GBK))
            .replace("−", "-")
            .replace("\u200b", "")
        )
    return text.strip().removeprefix("=").strip("'\"\ufeff").strip()


def _parts(text: str) -> tuple[str, str, str, str] | None:
    found = _NUMBER.fullmatch(text)
    return (found[1], re.sub("[ '’_]", "", found[2]), found[3] or "", found[4] or "") if found else None


def _marks(digits: str) -> list[str]:
    """The decimal marks under which these digits make a number."""
    return [mark for mark, whole in _WHOLE.items() if whole.fullmatch(digits)]


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove."""
    numbers = [parts for cell in cells if ("," in cell or "." in cell) and (parts := _parts(plain(cell)))]
    proofs = [_marks(digits) for _, digits, _, unit in numbers if not re.search(r"\d\d|[:~]", unit)]
    return {marks[0] for marks in proofs if len(marks) == 1}


def grouping_decimal(cells: Sequence[str]) -> str | None:
    """The decimal mark of a column like 940 and 1,012: beside whole hundreds, the mark groups thousands."""
    marks = {cell[-4] for cell in cells if _EITHER.fullmatch(cell)}
    if len(marks) == 1 and any(re.fullmatch(r"[1-9]\d\d", cell) for cell in cells):
        return "." if marks == {","} else ","
    return None


def is_ambiguous(text: str) -> bool:
    """Whether this number could have decimals or thousands."""
    return bool((parts := _parts(text)) and _EITHER.fullmatch(parts[1]))


def parse_number(text: str, decimal: str | None) -> tuple[float, str]:
    """The value and the unit after it. `decimal` settles only what could be read both ways."""
    parts = _parts(text)
    if parts is None or not (marks := _marks(parts[1])):
        raise ValueError(text)
    sign, digits, exponent, unit = parts
    mark = marks[0]
    if _EITHER.fullmatch(digits):
        if decimal is None:
            raise AmbiguousNumberError(text)
        mark = decimal
    digits = digits.replace("," if mark == "." else ".", "").replace(",", ".")
    return float(sign + digits + exponent), unit
