"""Writing files so that they survive a power cut, and so that the agent's user can still replace them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def opened(path: Path, flags: int = 0) -> Iterator[int]:
    """A descriptor of a file or a folder, to lock or to flush."""
    descriptor = os.open(path, os.O_RDONLY | flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)


def write_durably(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    sync(path)


def replace_durably(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, and never a part."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    write_durably(draft, content)
    draft.replace(path)
    sync(path.parent)


@contextmanager
def as_owner_of(folder: Path) -> Iterator[None]:
    """Root acts as the user who owns the folder, or the nearest one above it that exists."""
    owner = next(each for each in (folder, *folder.absolute().parents) if each.exists()).stat()
    if os.geteuid() != 0 or owner.st_uid == 0:
        yield
        return
    group = os.getegid()
    os.setegid(owner.st_gid)
    os.seteuid(owner.st_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
