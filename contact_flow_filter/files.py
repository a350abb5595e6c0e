"""Where the package keeps its files, and how it writes them."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from contact_flow_filter.errors import ContactFlowError

PACKAGE = "contact_flow_filter"
NO_SCRATCH_ROOM = "Make room, or set TMPDIR to another folder."

_scratch: set[Path] = set()


def share_directory() -> Path:
    """The folder that holds `urdf/`, `meshes/`, `models/` and `config/`, in a checkout or an install."""
    package = Path(__file__).resolve().parent
    for folder in (package.parent, *(parent / "share" / PACKAGE for parent in package.parents)):
        if (folder / "urdf" / "reference_arm.urdf").exists():
            return folder
    raise ContactFlowError(f"The data files are not installed beside {package}. Install the package again.")


def reference_urdf() -> Path:
    """The arm of the demo and the tests."""
    return share_directory() / "urdf" / "reference_arm.urdf"


def shipped_models() -> list[Path]:
    return sorted((share_directory() / "models").glob("*.onnx"))


def expanded(path: Path | str) -> Path:
    """With `~` for a home folder. One that is unknown stays, and is then reported as a missing file."""
    return Path(os.path.expanduser(path))


def cache_directory() -> Path:
    """Holds only what can be built again."""
    with suppress(RuntimeError):
        if (folder := platformdirs.user_cache_path(PACKAGE)).is_absolute():
            return folder
    return Path(os.devnull, PACKAGE)  # no home folder: nothing can be read or written here


@contextmanager
def writing(what: Path | str, remedy: str = "Make room, or choose another place.") -> Iterator[None]:
    """Say what a full disk stopped, which the system's error does not."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise ContactFlowError(f"Cannot write {what}: {os.strerror(error.errno)}. {remedy}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that becomes `path` on success, so a failure never spoils what was there."""
    if os.path.isdir(path):
        raise ContactFlowError(f"Cannot write {path}: it is a folder. Give a file name.")
    if is_stream(path):
        with writing(path):
            yield path
        return
    path = Path(os.path.realpath(path))
    with _transient(path.with_name(f".{secrets.token_hex(4)}.{path.name[-50:]}")) as scratch, writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # What was private stays so.
            scratch.touch(path.stat().st_mode & 0o777 | 0o600 if path.exists() else 0o666)
        except OSError as error:
            raise ContactFlowError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
        yield scratch
        scratch.replace(path)


def is_stream(path: Path) -> bool:
    """A pipe or a device, which is written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with _transient(Path(tempfile.gettempdir(), f"{PACKAGE}-{secrets.token_hex(8)}")) as folder:
        with writing(folder, NO_SCRATCH_ROOM):
            folder.mkdir(0o700)
        yield folder


def remove_scratch() -> None:
    """For a process that is about to end without unwinding."""
    for path in list(_scratch):
        _remove(path)


@contextmanager
def _transient(path: Path) -> Iterator[Path]:
    _scratch.add(path)  # before it exists, since a signal may come at any moment
    try:
        yield path
    finally:
        _remove(path)
        _scratch.discard(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
