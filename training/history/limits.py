"""The largest history that is read. docs/histories.md states the same figures."""

MOST_BYTES = 1 << 30  # of all files together
MOST_WORKBOOK_BYTES = 256 << 20  # of a workbook's unpacked contents, which are held as Python objects
MOST_ROWS = 20_000_000
MOST_COLUMNS = 2_000
MOST_YEARS = 20
MOST_STEPS = 6_000_000
