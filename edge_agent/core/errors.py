"""Mistakes that a user can mend. Each message names the file, the place and the remedy."""


class UserError(Exception):
    """Shown as one message, without a traceback."""


class ConfigError(UserError):
    """The configuration cannot be used."""


class BundleError(UserError):
    """A model bundle is missing, damaged or of an unknown format."""


class HistoryError(UserError):
    """A history or another table cannot be read, is ambiguous or is too short."""
