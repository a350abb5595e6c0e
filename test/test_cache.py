import ast
import os
import pwd
import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest

import contact_flow_filter
from contact_flow_filter import cache, compiled, kernel_cache
from contact_flow_filter.kernel_cache import sources_of

ROOT = Path(contact_flow_filter.__file__).parent


def double(x):
    return 2 * x


def came_from_disk(argument=21):
    """As at a new start."""
    kernel = compiled.kernel(double)
    assert kernel(argument) == 2 * argument
    return bool(kernel.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "contact_flow_filter"


def test_each_signature_is_kept(folder):
    assert [came_from_disk(x) for x in (1, 0.25, 2, 0.75)] == [False, False, True, True]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-99], lambda data: b"", lambda data: data[:999] + bytes(999) + data[1998:]]
)
def test_a_damaged_kernel_is_compiled_again(folder, damage):
    came_from_disk()
    (path,) = folder.glob("kernels/*")
    path.write_bytes(damage(path.read_bytes()))
    assert [came_from_disk(), came_from_disk()] == [False, True]


def test_a_new_kernel_can_call_one_that_was_kept(folder):
    came_from_disk()
    kept = compiled.kernel(double)
    assert compiled.kernel(lambda x: kept(x) + 1, cache=False)(20) == 41
    assert kept.stats.cache_hits


def test_a_kept_kernel_runs_without_the_compiler(folder, tmp_path):
    (tmp_path / "start.py").write_text(
        "import sys, numpy as np\nfrom contact_flow_filter.compiled import kernel\n"
        "@kernel\ndef ranks(values):\n    return np.cumsum(values)\n"
        "print(ranks(np.array([3.0, 1.0, 2.0])), 'numba.np.arraymath' in sys.modules)"
    )
    starts = [subprocess.check_output([sys.executable, tmp_path / "start.py"], text=True) for _ in range(2)]
    assert starts == ["[3. 4. 6.] True\n", "[3. 4. 6.] False\n"]


def test_a_cache_that_cannot_be_written_is_named_once(folder, caplog):
    folder.touch()  # stops even root, which a read-only folder would not
    assert [came_from_disk(), came_from_disk()] == [False, False]
    assert [str(folder) in message for message in caplog.messages] == [True]


def test_a_full_disk_leaves_no_part_of_a_kernel(folder, caplog):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        assert not came_from_disk()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(folder) in caplog.text
    assert os.listdir(folder / "kernels") == []


def test_a_user_with_no_home_carries_on(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)  # as in a container, under an unlisted user
    assert not came_from_disk()
    assert "no home folder" in caplog.text
    assert os.listdir(tmp_path) == []


def test_only_our_files_that_no_install_has_used_for_long_are_cleared(folder):
    old = ["kernels/old", "kernels/.left-over", "kernels-0123/robot_ab/old.nbc", "surface-0123.npz"]
    kept = ["notes.txt", "kernels-4567/robot_ab/just-read.nbc", "surface-recalled"]
    long_ago = time.time() - (cache.UNUSED_DAYS + 1) * 86400
    for name in old + kept:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(cache._check(b"content") + b"content")
        os.utime(folder / name, (time.time() if "just-read" in name else long_ago, long_ago))
    assert cache.recall("surface-recalled") == b"content"
    cache.keep("kernels/new", b"content")
    left = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert left == {*kept, "kernels/new"}
    assert not (folder / "kernels-0123").exists()


def test_the_key_follows_an_edit_however_far_away(tmp_path, monkeypatch):
    def key():
        kernel_cache._read.cache_clear()
        return kernel_cache._digest.__wrapped__(tmp_path / "a.py")

    monkeypatch.setattr(kernel_cache, "_ROOT", tmp_path)
    (tmp_path / "a.py").write_text("from contact_flow_filter import (\n    b as x,\n)")
    (tmp_path / "b.py").write_text("from contact_flow_filter.c import SIZE")
    keys = []
    for name, text in (("c", "SIZE = 1"), ("unrelated", "SIZE = 2"), ("c", "SIZE = 2")):
        (tmp_path / f"{name}.py").write_text(text)
        keys.append(key())
    assert keys[0] == keys[1] != keys[2]


def test_the_key_covers_every_import_that_python_sees():
    for module in set(ROOT.rglob("*.py")) - kernel_cache._STORAGE:
        names = []
        for node in ast.walk(ast.parse(module.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
            elif isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
        files = {ROOT.parent / f"{name.replace('.', '/')}.py" for name in names}
        imported = {file for file in files if file.is_file() and file.is_relative_to(ROOT)}
        assert imported - kernel_cache._STORAGE <= sources_of(module), module
    momentum = sources_of(ROOT / "observer" / "momentum.py")
    assert ROOT / "values.py" in momentum
    assert not any(file.parent.name == "filter" for file in momentum)
