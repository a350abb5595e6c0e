"""The launch files. All but the rule on imports need ROS's launch_ros, and this package built by colcon."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from contact_flow_filter import reference_urdf

FOLDER = Path(__file__).parents[2] / "launch"
OURS = str(FOLDER / "contact_flow_filter.launch.py")
# What 'ros2 launch' does.
LAUNCHER = """
import sys, launch
arguments = [tuple(argument.split(":=", 1)) for argument in sys.argv[2:]]
service = launch.LaunchService(noninteractive=True)
include = launch.actions.IncludeLaunchDescription(sys.argv[1], launch_arguments=arguments)
service.include_launch_description(launch.LaunchDescription([include]))
sys.exit(service.run())
"""


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.name)
def test_a_launch_file_imports_only_what_the_system_python_has(path):
    imported = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add("." * node.level + (node.module or "").partition(".")[0])
    assert "launch" in imported
    assert imported - sys.stdlib_module_names <= {"launch", "launch_ros", "ament_index_python"}


@pytest.fixture
def launcher():
    pytest.importorskip("launch_ros")
    from ament_index_python import get_packages_with_prefixes

    if "contact_flow_filter" not in get_packages_with_prefixes():
        pytest.skip("the package is not built and sourced")
    return [sys.executable, "-c", LAUNCHER]


@pytest.fixture
def commands(launcher, tmp_path):
    """Runs a parent with these actions. Each of our nodes only prints its arguments, and ends."""

    def run(actions, *arguments):
        (tmp_path / "parent.launch.py").write_text(
            "from launch import LaunchDescription\nfrom launch.actions import *\n"
            "from launch.substitutions import *\nfrom launch_ros.actions import *\n"
            f"def ours(**given): return IncludeLaunchDescription({OURS!r}, launch_arguments=given.items())\n"
            f"def generate_launch_description(): return LaunchDescription([{actions}])"
        )
        echo = ["launch-prefix:=echo RAN", "launch-prefix-filter:=.*_node"]
        line = [*launcher, tmp_path / "parent.launch.py", *echo, *arguments]
        done = subprocess.run(line, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr
        lines = done.stdout.splitlines()
        return sorted(
            line.partition("/lib/contact_flow_filter/")[2] for line in lines if "RAN /" in line
        ), lines

    return run


def test_a_parent_keeps_its_arguments_and_its_driver(commands):
    nodes, lines = commands(
        """ours(preset="fr3", effort_sign="-1", joint_topc="a"),
        DeclareLaunchArgument("namespace", default_value="NS_1"),
        LogInfo(msg=["the driver is in ", LaunchConfiguration("namespace")]),
        ExecuteProcess(cmd=["sh", "-c", "sleep 2; echo still driving"], output="screen")""",
        *("seed:=abc", "gravity:=true", "rviz:=view.rviz", "calibration:=true", "filter.min_force:=3"),
    )
    assert [node.split()[0] for node in nodes] == ["combined_node"]
    for node in nodes:
        assert {"--preset=fr3", "--shared=effort_sign:=-1", "--shared=filter.min_force:=3"} <= set(
            node.split()
        )
        assert not any(word in node for word in ("seed", "gravity", "calibration", "use_sim_time"))
    for text in ("the driver is in NS_1", "] still driving", "Did you mean 'joint_topic'"):
        assert any(text in line for line in lines), lines


def test_two_arms_share_no_arguments(commands):
    nodes, _ = commands(
        f"""ours(namespace="left", urdf={str(reference_urdf())!r}, preset="gen3", estimator="false"),
        GroupAction([PushRosNamespace("right"), ours(observer="false")])"""
    )
    right, left = nodes
    assert ("__ns:=/left" in left, "urdf" in left, "gen3" in left) == (True, True, True)
    assert left.startswith("observer_node")
    assert right.split() == ["estimator_node", "--ros-args", "-r", "__ns:=/right"]


def test_the_demo_feels_a_push_with_no_robot_state_publisher(launcher, request):
    from sensor_msgs.msg import MultiDOFJointState

    graph = request.getfixturevalue("graph")  # only once the test is known to run
    found = graph.listen(MultiDOFJointState, "contacts")
    graph.run(
        "launch", [*launcher, FOLDER / "demo.launch.py", "rviz:=false", f"namespace:={graph.namespace}"]
    )
    try:
        graph.until(lambda: any(message.joint_names for message in found), 300)
    finally:
        assert graph.stop("launch") == 0
    assert "robot_state_publisher-" not in graph.log("launch")
