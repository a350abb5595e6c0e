"""What is imported is declared, for pip and for rosdep."""

import ast
import re
import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]
STANDARD = sys.stdlib_module_names | {"compression"}  # from Python 3.14
DISTRIBUTIONS = {"yaml": "pyyaml", "pinocchio": "pin", "PIL": "pillow", "collada": "pycollada"}


def setup_arguments(monkeypatch, **environment):
    setuptools, arguments = pytest.importorskip("setuptools"), {}
    monkeypatch.setattr(setuptools, "setup", arguments.update)
    for name in ("ROS_DISTRO", "AMENT_PREFIX_PATH", "COLCON"):
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    runpy.run_path(str(ROOT / "setup.py"))
    return arguments


def names(requirements):
    return {re.match(r"[\w-]+", requirement)[0].replace("-", "_") for requirement in requirements}


def test_every_import_is_declared(monkeypatch):
    arguments = setup_arguments(monkeypatch)
    from_pip = names([*arguments["install_requires"], *arguments["extras_require"]["train"]])
    wheels = {name.removeprefix("ros_jazzy_") for name in names(arguments["extras_require"]["ros"])}
    from_ros = {element.text for element in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    imported = set()
    for path in (ROOT / "contact_flow_filter").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    needed = {DISTRIBUTIONS.get(name, name) for name in imported - STANDARD}
    assert needed - from_pip - (wheels & from_ros) == {"contact_flow_filter"}


def test_pip_leaves_pinocchio_to_a_ros_that_has_it(monkeypatch, tmp_path):
    jazzy = {"ROS_DISTRO": "jazzy", "AMENT_PREFIX_PATH": tmp_path}
    assert {"numpy<2", "pin>=2.7,<3"} <= set(setup_arguments(monkeypatch, **jazzy)["install_requires"])
    (tmp_path / "lib" / "python3.12" / "site-packages" / "pinocchio").mkdir(parents=True)
    assert "pin" not in names(setup_arguments(monkeypatch, **jazzy)["install_requires"])
