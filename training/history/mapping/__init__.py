"""From a table's columns to channels, units and zones.

matching.py gives each channel its point, by `--column` or by the names in names.py. conversion.py reads
the point's values, in the units of units.py. zones.py keeps the rows of one zone.
"""
