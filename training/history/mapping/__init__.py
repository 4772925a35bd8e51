"""From a table's columns to channels, units and zones."""
