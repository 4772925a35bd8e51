"""The largest history that is read. docs/histories.md states the same figures."""

MAX_BYTES = 1 << 30  # of all files together
MAX_WORKBOOK_BYTES = 256 << 20  # of a workbook's unpacked contents, which are held as Python objects
MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_YEARS = 20
MAX_STEPS = 6_000_000
