"""Files that can be built again. Nothing that goes wrong here stops a run."""

import logging
import os
import time
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.files import cache_directory, replacing

UNUSED_DAYS = 30
_OURS = ("kernels/*", "kernels-*/**/*", "kernels-*", "*surface-*")
_CHECK = 4  # bytes of CRC-32 before the content

logger = logging.getLogger(__name__)
_unwritable: set[Path] = set()


def recall(name: str) -> bytes | None:
    """What was kept under this name, unless it is missing or damaged."""
    path = cache_directory() / name
    try:
        data = path.read_bytes()
    except OSError:
        return None
    if data[:_CHECK] != _check(content := data[_CHECK:]) or not content:
        return None
    with suppress(OSError):
        os.utime(path)  # many disks do not record reading
    return content


def keep(name: str, content: bytes) -> None:
    """Store under a name that tells all that the content was built from, so versions never collide."""
    folder = cache_directory()
    _clear_unused(folder)
    try:
        with replacing(folder / name) as scratch:
            scratch.write_bytes(_check(content) + content)
    except (ContactFlowError, OSError) as error:
        if folder not in _unwritable:
            _unwritable.add(folder)
            cause = getattr(error.__cause__ or error, "strerror", error)
            logger.warning(
                "%s, so every start is slow. Set XDG_CACHE_HOME to a folder that can be written.",
                "There is no home folder for the cache"
                if folder.is_relative_to(os.devnull)
                else f"Cannot write the cache {folder} ({cause})",
            )


def _check(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECK)


@cache
def _clear_unused(folder: Path) -> None:
    """Go by last use, not by version: another install may share the folder, and may be running."""
    oldest = time.time() - UNUSED_DAYS * 86400
    with suppress(OSError):
        for path in sorted((path for pattern in _OURS for path in folder.glob(pattern)), reverse=True):
            with suppress(OSError):
                if path.is_dir():
                    path.rmdir()  # only if it is empty by now
                elif max((status := path.stat()).st_atime, status.st_mtime) < oldest:
                    path.unlink()
