"""Exported files, of one zone, as readings."""

from collections.abc import Sequence
from pathlib import Path

from edge_agent.core.channels import CHANNELS
from edge_agent.core.errors import HistoryError
from training.history.account import Account
from training.history.extract import Block, extract
from training.history.mapping.headings import check_roles, parse_choices
from training.history.mapping.names import meaning_of
from training.history.mapping.zones import OtherZoneError, Place
from training.tabular.limits import MAX_BYTES, MAX_ROWS
from training.tabular.tables import read_table

ROLES = (*CHANNELS, "time", "date", "zone", "series", "value", "unit")


def read_exports(
    paths: Sequence[Path],
    timezone: str | None,
    place: Place,
    columns: Sequence[str],
    account: Account,
) -> list[Block]:
    choices = parse_choices(columns)
    check_roles(columns, ROLES)
    if sum(path.stat().st_size for path in paths if path.is_file()) > MAX_BYTES:
        raise HistoryError(
            f"{paths[-1]}: over the limit of {MAX_BYTES >> 20} MB in all; export a shorter period"
        )
    blocks: list[Block] = []
    others: list[OtherZoneError] = []
    rows, unmet = 0, [choice for choice in choices if choice.text]
    for path in dict.fromkeys(paths):
        table = read_table(path, columns, measured=meaning_of)
        if (rows := rows + len(table)) > MAX_ROWS:
            raise HistoryError(f"{path}: over the limit of {MAX_ROWS:,} rows in all; export a shorter period")
        try:
            found, names = extract(table, timezone, place, account)
        except OtherZoneError as error:
            others.append(error)
            continue
        blocks += found
        unmet = [choice for choice in unmet if not choice.among(names)]
    if others and not blocks:
        raise others[0]
    account.warnings += [f"skipped {error}" for error in others]
    if unmet:
        raise HistoryError(
            f"{paths[-1]}: --column {unmet[0].role}={unmet[0].text} names none of {table.listed()}"
        )
    if not blocks:
        raise HistoryError(f"{paths[0]}: no row is usable; check --column, --zone and --timezone")
    return blocks
