"""Any table, as people save it. Start at tables.py.

files → layout → rows give named columns of text. columns.py reads them as numbers, and time_columns.py
as stamps. The spellings of numbers and dates are in edge_agent/core, since the gateway reads them too.
"""
