"""The load factor of trains."""
