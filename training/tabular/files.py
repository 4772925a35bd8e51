"""A file as one or more tables of CSV text in UTF-8, so that every kind of file takes the same path.

A CSV file is one part. A zip archive has a part for each table in it. A workbook has a part for each
header: sheets with the same header are stacked, and sheets of notes are passed over.
"""

import gzip
import io
import re
import shlex
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pandas as pd

from edge_agent.core.errors import HistoryError
from edge_agent.core.tables import as_utf8
from training.tabular import layout
from training.tabular.headings import squashed

MAX_BYTES = 1 << 30  # of all files together, and of what an archive unpacks to
MAX_WORKBOOK_BYTES = 256 << 20  # of a workbook's unpacked contents, which are held as Python objects
MAX_MEMBERS = 2_000  # tables in an archive
SAMPLE_BYTES = 1 << 20
ZIP, GZIP, XLS = b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"  # how such files start
TABLE_SUFFIXES = (".csv", ".tsv", ".dat", ".xlsx", ".xls", ".ods")


@dataclass(frozen=True)
class Part:
    origin: str  # for messages: the path, and the sheet or member if it has several
    names: tuple[str, ...]  # what a user may call it, the shortest first
    text: bytes
    from_workbook: bool = False


def read_parts(path: Path, wanted: Sequence[str]) -> Iterator[Part]:
    """`wanted` names the sheets or members to read. With none, all are read."""
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            data = b"" if too_large else file.read(path.stat().st_size + 1 if path.is_file() else MAX_BYTES)
    except OSError as error:
        raise HistoryError(f"{path}: {error.strerror}; name a CSV file or a workbook") from None
    _check_size(path, MAX_BYTES if too_large else len(data))
    try:
        if data.startswith(GZIP):
            data, name = gzip.open(io.BytesIO(data)).read(MAX_BYTES), path.stem  # noqa: SIM115, in memory
            _check_size(path, len(data))
        elif data.startswith(ZIP) and not _is_workbook(archive := zipfile.ZipFile(io.BytesIO(data))):
            for member in _members(path, archive, wanted):
                yield from _parts(f"{path}, file {member!r}", member, archive.read(member), ())
            return
        else:
            name = path.name
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        why = f"not a readable workbook or archive ({error}); save it again, or unzip it"
        raise HistoryError(f"{path}: {why}") from None
    parts = _parts(str(path), name, data, wanted)
    del data  # so that a large file's bytes go as soon as its table is parsed
    while parts:
        yield parts.pop(0)


def _check_size(path: Path, size: int) -> None:
    if size >= MAX_BYTES:
        raise HistoryError(f"{path}: over the limit of {MAX_BYTES >> 20} MB; export a shorter period")


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    return bool({"[Content_Types].xml", "content.xml"} & set(archive.namelist()))


def _members(path: Path, archive: zipfile.ZipFile, wanted: Sequence[str]) -> list[str]:
    """A .txt file is taken for a table only where there is no other, as it is mostly a note."""
    _check_size(path, sum(member.file_size for member in archive.infolist()))
    shown = [name for name in archive.namelist() if not PurePosixPath(name).name.startswith(".")]
    tables = [name for name in shown if name.lower().endswith(TABLE_SUFFIXES)]
    tables = tables or [name for name in shown if name.lower().endswith(".txt")]
    if not 0 < len(tables) <= MAX_MEMBERS:
        raise HistoryError(f"{path}: holds {len(tables):,} tables; unzip it, and name the files to read")
    return _chosen(str(path), tables, wanted)


def _chosen(origin: str, names: list[str], wanted: Sequence[str]) -> list[str]:
    keys = {squashed(name) for name in wanted}
    chosen = [name for name in names if keys & {squashed(each) for each in (name, *_file_names(name))}]
    if wanted and not chosen:
        raise HistoryError(f"{origin}: has no sheet {wanted[0]!r}; {choose_sheet(names)}")
    return chosen or names


def choose_sheet(names: Iterable[str]) -> str:
    return "say " + " or ".join(f"--column {shlex.quote(f'sheet={name}')}" for name in list(names)[:8])


def _file_names(name: str) -> tuple[str, str]:
    return PurePosixPath(name).stem, PurePosixPath(name).name


def _parts(origin: str, file_name: str, data: bytes, wanted: Sequence[str]) -> list[Part]:
    if data.startswith((ZIP, XLS)):
        return _workbook_parts(origin, _file_names(file_name), data, wanted)
    if (text := as_utf8(data)) is None:
        raise HistoryError(f"{origin}: not text; save it as CSV (UTF-8) or as an .xlsx workbook")
    return [Part(origin, _file_names(file_name), _unwrapped(text))]


def _unwrapped(data: bytes) -> bytes:
    """A spreadsheet that took each line for one cell has put quotes round it."""
    if not re.match(rb'(?:\xef\xbb\xbf)?(?:"(?=.*[,;\t])(?:[^"\n]|"")*"\r?\n){2}', data[:SAMPLE_BYTES]):
        return data
    return re.sub(rb'(?m)^(?:\xef\xbb\xbf)?"(.*)"(?=\r?$)', lambda line: line[1].replace(b'""', b'"'), data)


def _workbook_parts(
    origin: str, file_names: tuple[str, ...], data: bytes, wanted: Sequence[str]
) -> list[Part]:
    sheets = _sheets(origin, data)
    tops = {name: _top(sheets[name]) for name in _chosen(origin, list(sheets), wanted)}
    tables = [name for name, rows in tops.items() if layout.is_table(rows)]
    dated = [name for name in tables if layout.has_stamps(tops[name])]
    by_header: dict[tuple[str, ...], dict[str, pd.DataFrame]] = defaultdict(dict)
    for name in dated or tables or [name for name, rows in tops.items() if rows] or tops:
        rows = tops[name]
        by_header[tuple(rows[layout.find_header(rows)] if rows else ())][name] = sheets[name]
    parts = []
    for alike in by_header.values():
        first, text = next(iter(alike)), _stacked(alike).encode()
        if len(by_header) == 1:
            parts.append(Part(origin, (*file_names, first), text, from_workbook=True))
        else:
            parts.append(Part(f"{origin}, sheet {first!r}", (first, *file_names), text, from_workbook=True))
    return parts


def _sheets(origin: str, data: bytes) -> dict[str, pd.DataFrame]:
    try:
        if data.startswith(ZIP):
            unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
            if unpacked > MAX_WORKBOOK_BYTES:
                raise HistoryError(f"{origin}: unpacks to over {MAX_WORKBOOK_BYTES >> 20} MB; save it as CSV")
        return pd.read_excel(
            io.BytesIO(data), engine="calamine", sheet_name=None, header=None, dtype=object, na_filter=False
        )
    except HistoryError:
        raise
    except Exception as error:  # calamine and zipfile each have a family of their own
        raise HistoryError(f"{origin}: not a readable workbook ({error}); save it again, or as CSV") from None


def _top(sheet: pd.DataFrame) -> list[list[str]]:
    return [[str(cell) for cell in row] for row in sheet.head(layout.SAMPLE_ROWS).to_numpy()]


def _stacked(sheets: dict[str, pd.DataFrame]) -> str:
    """Sheets of one shape, one under the other. They may be months or zones, so each row names its sheet."""
    if len(sheets) == 1:
        return next(iter(sheets.values())).to_csv(header=False, index=False)
    parts = []
    for name, sheet in sheets.items():
        table = sheet.iloc[layout.find_header(_top(sheet)) :]
        parts.append(table.assign(sheet=["sheet", *[name] * (len(table) - 1)]))
    return pd.concat(parts).to_csv(header=False, index=False)
