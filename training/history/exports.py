"""Exported files, of one zone, as readings."""

from collections.abc import Sequence
from pathlib import Path

from edge_agent.errors import HistoryError
from edge_agent.sensing.channels import CHANNELS
from training.history.account import Account
from training.history.extract import Block, extract
from training.history.headings import check_roles, parse_choices
from training.history.limits import MOST_BYTES, MOST_ROWS
from training.history.names import meaning_of
from training.history.tables import read_table
from training.history.zones import OtherZoneError, Place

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
    if sum(path.stat().st_size for path in paths if path.is_file()) > MOST_BYTES:
        raise HistoryError(
            f"{paths[-1]}: over the limit of {MOST_BYTES >> 20} MB in all; export a shorter period"
        )
    blocks: list[Block] = []
    others: list[OtherZoneError] = []
    rows, unmet = 0, [choice for choice in choices if choice.text]
    for path in dict.fromkeys(paths):
        table = read_table(path, columns, measured=meaning_of)
        if (rows := rows + len(table)) > MOST_ROWS:
            raise HistoryError(
                f"{path}: over the limit of {MOST_ROWS:,} rows in all; export a shorter period"
            )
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
