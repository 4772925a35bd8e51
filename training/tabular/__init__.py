"""Any table, as people save it."""
