"""Where the package keeps its files, and how it writes them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from contact_flow_filter.errors import ContactFlowError

PACKAGE = "contact_flow_filter"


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


def cache_directory() -> Path:
    """Holds only what can be built again."""
    return platformdirs.user_cache_path(PACKAGE)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that becomes `path` on success, so a failure never spoils what was there."""
    if path.is_dir():
        raise ContactFlowError(f"Cannot write {path}: it is a folder. Give a file name.")
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        yield path
        return
    path = path.resolve()
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch()
    except OSError as error:
        raise ContactFlowError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
