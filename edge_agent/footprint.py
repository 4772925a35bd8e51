"""Keeping the agent's process small."""

import ctypes
import os

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # glibc's mallopt(3)
MIB = 2**20


def keep_small() -> None:
    """Call this before the numerical libraries are imported."""
    # The models are small, and idle thread pools would only cost memory.
    for pool in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(pool, "1")
    # One heap for all threads saves about 4 MB. Within a round of cycles, freed memory is kept for the next
    # array, since fresh pages are slow. `return_free_memory` gives it back afterwards.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for setting, value in ((_ARENA_MAX, 1), (_TRIM_THRESHOLD, 16 * MIB), (_MMAP_THRESHOLD, 4 * MIB)):
            mallopt(setting, value)


def return_free_memory() -> None:
    """A cycle frees about 7 MB in the middle of the heap, which glibc would otherwise keep."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
