"""Small files, and what they read as."""

import numpy as np
import openpyxl
import pytest

from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from training.history.load import load_history

START = 1_783_900_800  # 2026-07-13T00:00:00Z, which is 08:00 in Shanghai


def saved(folder, text, name="export.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def workbook(path, **sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(path)
    return path


def rows(header, *columns, step_s=300, start=START):
    """CSV text with UTC stamps before the given columns."""
    lines = [
        ",".join([iso(start + index * step_s), *map(str, cells)])
        for index, cells in enumerate(zip(*columns, strict=True))
    ]
    return "\n".join([f"time,{header}", *lines, ""])


def read(folder, text, **options):
    return load_history([saved(folder, text)], **{"timezone": "Asia/Shanghai"} | options).window


def refusal(folder, text, **options):
    with pytest.raises(HistoryError) as raised:
        read(folder, text, **options)
    return str(raised.value)


def values(window):
    return {
        name: [None if np.isnan(v) else v for v in series.tolist()] for name, series in window.series.items()
    }
