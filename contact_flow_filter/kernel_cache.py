"""Compiled kernels on disk.

Numba's own cache misses a change to a callee or a constant in another file, fails on a damaged file,
and keeps an index that two nodes can spoil by starting together. Here each signature has one file.
"""

import hashlib
import io
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from contact_flow_filter.cache import keep, recall
from contact_flow_filter.files import PACKAGE

_ROOT = Path(__file__).parent
_STORAGE = {_ROOT / f"{name}.py" for name in ("cache", "files", "kernel_cache")}  # no part of any kernel
# Parsing the modules would take a tenth of a second. The package's imports are all absolute.
_IMPORT = re.compile(rf"(?:from|import) {PACKAGE}\b([\w.]*)(?: import (\([^)]*|.*))?")


class _Unpickler(pickle.Unpickler):
    """Numba would import the module of each function that a kernel calls, for globals that it never reads."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return (lambda _, *rest: found(PACKAGE, *rest)) if name == "_rebuild_env" else found


class KernelCache(NullCache):
    """Takes the place of a dispatcher's cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._sources = _digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # All that machine code needs. Numba's own cache loads the whole compiler, and SciPy with it.
        rtsys.initialize(context)
        if (content := recall(self._name(signature, context))) is None:
            return None
        (name, kind, (code, bitcode)), function, *rest = _Unpickler(io.BytesIO(content)).load()
        # Parsing the bitcode is half of the work, and only a caller that is still to be compiled needs it.
        # To run the code, numba needs just the names of its entries.
        entries = function.llvm_func_name, function.llvm_cpython_wrapper_name
        names = llvm.parse_assembly("\n".join(f'@"{entry}" = global i8 0' for entry in entries))
        result = CompileResult._rebuild(context, (name, kind, (code, names.as_bitcode())), function, *rest)
        result.library._get_module_for_linking = cache(lambda: llvm.parse_bitcode(bitcode))
        return result

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # addresses, which hold only in this process
            keep(self._name(signature, result.target_context), dumps(result._reduce()))

    def _name(self, signature: Any, context: Any) -> str:
        function = self._function
        key = (
            (self._sources, function.__module__, function.__code__.co_firstlineno, signature),
            [dumps(cell.cell_contents) for cell in function.__closure__ or ()],
            (sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK),
            context.codegen().magic_tuple(),  # the processor
        )
        return f"kernels/{function.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}"


def sources_of(module: Path) -> set[Path]:
    """A module's file, and those of the package's modules that it imports, however indirectly."""
    found, waiting = set(), [module]
    while waiting:
        if (path := waiting.pop()) not in found and path not in _STORAGE:
            found.add(path)
            waiting += _read(path)[1]
    return found


@cache
def _digest(module: Path) -> bytes:
    return hashlib.sha256(b"".join(sorted(_read(path)[0] for path in sources_of(module)))).digest()


@cache
def _read(module: Path) -> tuple[bytes, list[Path]]:
    source = module.read_bytes()
    return hashlib.sha256(source).digest(), list(_imports(source.decode()))


def _imports(source: str) -> Iterator[Path]:
    for dotted, names in _IMPORT.findall(source):
        target = _ROOT.joinpath(*dotted.split("."))
        for name in re.findall(r"(?:^|[(,])\s*(\w+)", names) or ["__init__"]:
            candidates = (target / f"{name}.py", target / "__init__.py", target.with_suffix(".py"))
            yield from [path for path in candidates if path.is_file()][:1]
