"""These need a real ROS install, with this package built by colcon."""

import shutil

import pytest

from contact_flow_filter import reference_urdf

pytest.importorskip("launch_ros")
pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="the ros2 command is not installed")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["demo.launch.py", "rviz:=false"], "OK"),
        (
            ["contact_flow_filter.launch.py", "preset:=fr3", f"urdf:={reference_urdf()}"],
            "franka/joint_states",
        ),
    ],
)
def test_a_launch_file_starts_the_nodes(graph, arguments, text):
    graph.namespace = ""
    graph.run("launch", ["ros2", "launch", "contact_flow_filter", *arguments])
    try:
        graph.says("contact_estimator", text)
    finally:
        assert graph.stop("launch") == 0
