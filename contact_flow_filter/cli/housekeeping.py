"""A command leaves only the package's cache and the files that were asked for, however it ends."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from contact_flow_filter.files import cache_directory, remove_scratch, scratch_folder

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def keep_house() -> None:
    for number in _ENDING:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _end)
    os.environ.setdefault("CUDA_CACHE_PATH", str(cache_directory() / "cuda"))
    os.environ.setdefault("MPL_IGNORE_SYSTEM_FONTS", "1")  # listing them has fontconfig write its own cache


def log_mujoco_warnings() -> None:
    """It would write MUJOCO_LOG.TXT in the working folder."""
    import mujoco

    mujoco.set_mju_user_warning(logging.getLogger("mujoco").warning)


@contextmanager
def library_folder(variable: str, cached_as: str | None = None) -> Iterator[None]:
    """Unless the user has set it, point a library's variable into our cache, or else at a scratch folder."""
    with ExitStack() as scratch:
        if not os.environ.get(variable):
            folder = cache_directory() / (cached_as or "")
            if cached_as:
                with suppress(OSError):
                    folder.mkdir(parents=True, exist_ok=True)
            if not (cached_as and os.access(folder, os.W_OK)):
                folder = scratch.enter_context(scratch_folder())
            os.environ[variable] = str(folder)
            scratch.callback(os.environ.pop, variable)
        yield


@contextmanager
def unwinding() -> Iterator[None]:
    """For ROS, which removes its shared memory only if it is shut down."""
    handlers = {number: signal.getsignal(number) for number in _ENDING}
    for number in (number for number in _ENDING if handlers[number] is _end):
        signal.signal(number, _raise)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _end(number: int, _: object) -> None:
    """An exception would not do: one raised in a callback from LLVM is printed and dropped."""
    remove_scratch()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process ignores signals that it has no handler for


def _raise(number: int, _: object) -> None:
    raise SystemExit(128 + number)
