"""Asking the kernel whether a time service has set the clock.

chrony, ntpd and systemd-timesyncd all tell the kernel the clock's maximum error. The kernel lets it grow by
0.5 ms a second, and sets it to 16 s whenever the clock is stepped. So a small value means that a service has
agreed with a time server since the last step. Reading it takes no privilege.
"""

import ctypes

MAX_ERROR_S = 5


class _Timex(ctypes.Structure):
    """The start of adjtimex(2)'s struct, and room for the rest. With `modes` at 0, nothing is set."""

    _fields_ = (
        ("modes", ctypes.c_uint),
        ("offset", ctypes.c_long),
        ("frequency", ctypes.c_long),
        ("max_error_us", ctypes.c_long),
        ("rest", ctypes.c_byte * 256),
    )


def max_error_s() -> float | None:
    """None where a sandbox forbids the call."""
    state = _Timex()
    return None if ctypes.CDLL(None).adjtimex(ctypes.byref(state)) < 0 else state.max_error_us / 1e6


def is_synchronised() -> bool:
    return (error_s := max_error_s()) is not None and error_s < MAX_ERROR_S
