"""The examples and the regions, on the Panda's own description, whose fingers nobody publishes."""

import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import entry_point

from benchmarks.common import load_arm
from contact_flow_filter.regions.definition import Region
from contact_flow_filter.robot.links import with_link_points
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import simulate

pytest.importorskip("rclpy")

from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import Bool, Float64MultiArray
from visualization_msgs.msg import MarkerArray


def start_example(graph, name, *arguments):
    script = Path(__file__).parents[2] / "examples" / f"{name}.py"
    graph.start(name, "--ros-args", *arguments, line=[sys.executable, "-B", script])


def test_all_three_on_a_simulated_panda(graph, published, tmp_path):
    arm, surface = load_arm(published["panda"])
    first = next(sample for sample in simulate(arm, surface, SCENARIOS["touch"]) if sample.contacts)
    (push,) = with_link_points(arm, first.position, None, first.contacts)
    regions = tmp_path / "regions.yaml"
    regions.write_text(Region(name="go", link=push.link, point=push.point_in_link.tolist()).to_yaml())

    joys, markers = graph.listen(Joy, "contacts/buttons"), graph.listen(MarkerArray, "contacts/markers")
    guided, working = (graph.listen(Float64MultiArray, topic) for topic in ("guided", "working"))
    start_example(graph, "button")
    for name, topic in (("yield_to_push", "guided"), ("pick_and_place", "working")):
        start_example(
            graph, name, "-r", f"joint_velocity_command:={topic}", "-p", "timeout:=0.5", "-p", "pause:=0.1"
        )
    urdf = "-p", f"urdf:={published['panda']}"
    graph.start("combined", *urdf, "-p", f"regions.file:={regions}")
    graph.says("contact_estimator", "joint states")
    listeners = graph.node.count_subscribers  # the button takes one that is down at its start for no press
    graph.until(lambda: markers and listeners("contacts/buttons") == 3 and listeners("external_torque") == 2)
    options = ("scenario:=touch", "await_contacts:=true", "worn:=false", "joint_rate:=250.0")
    graph.start("sim_arm", *urdf, *(part for option in options for part in ("-p", option)))

    graph.until(lambda: any(any(command.data) for command in working))
    graph.until(lambda: "On." in graph.log("button") and any(any(command.data) for command in guided))
    graph.until(lambda: joys)
    graph.until(lambda: joys[-1].buttons[-1] and any(guided[-1].data) and not any(working[-1].data))
    assert {len(command.data) for command in (*guided, *working)} == {7}
    assert any(list(joy.buttons) == [1, 1] and joy.axes[0] > 5 for joy in joys)
    drawn = [marker for array in markers for marker in array.markers if marker.ns == "region"]
    assert {marker.header.frame_id for marker in drawn} == {push.link}

    changes = [Parameter("regions.thresholds", value=[text]) for text in ("og=3", "go=-1", "go=500")]
    changes += [Parameter("regions.file", value=str(file)) for file in (tmp_path / "none.yaml", regions)]
    request = SetParameters.Request(parameters=[change.to_parameter_msg() for change in changes])
    results = graph.call(SetParameters, "contact_estimator/set_parameters", request).results
    assert [result.successful for result in results] == [False, False, True, False, True]
    assert "The regions are: go" in results[0].reason

    # The guided test hears the same driver. No push comes on its cue, so only its course is checked.
    line = ["evaluate", "--spots", regions, "--namespace", graph.namespace, "--presses", "1", "--slack", "0"]
    graph.run("evaluate", [*entry_point("cli.main", "main"), *line, "--untouched", "0"])
    assert graph.processes.pop("evaluate").wait(150) == 0, graph.log("evaluate")
    assert all(text in graph.log("evaluate") for text in ("PRESS go (1 of 1)", "LET GO", "of 1 presses"))


def test_pick_and_place_crosses_a_continuous_joint_s_wrap_and_stops_on_touch_and_silence(graph):
    commands, gripper = (
        graph.listen(Float64MultiArray, "joint_velocity_command"),
        graph.listen(Bool, "close_gripper"),
    )
    joints, joys = (
        graph.node.create_publisher(JointState, "external_torque", 1),
        graph.node.create_publisher(Joy, "contacts/buttons", 1),
    )
    start_example(
        graph,
        "pick_and_place",
        "-p",
        "pause:=0.1",
        "-p",
        "timeout:=0.3",
        "-p",
        "lift:=[0.0]",
        "-p",
        "place:=[0.2]",
    )
    position, since = np.array([3.05, 0.0]), [time.monotonic()]

    def drive(touched=0):
        """An arm that follows its commands. None leaves the estimator silent."""
        since.append(time.monotonic())
        position[:] += min(since[-1] - since[-2], 0.1) * np.array(commands[-1].data if commands else 0.0)
        wrapped = np.angle(np.exp(1j * position))
        joints.publish(JointState(name=["a", "b"], position=wrapped, effort=[0.0, 0.0]))
        if touched is not None:
            joys.publish(Joy(buttons=[touched]))
        return bool(commands) and any(commands[-1].data)

    for interruption in (1, None):
        graph.until(drive, 60)
        graph.until(lambda: not drive(interruption), 20)  # noqa: B023
        assert not any(graph.spin(0.05) or drive(interruption) for _ in range(5))
    graph.until(lambda: [drive()] and any(not message.data for message in gripper), 60)
    assert position[0] == pytest.approx(3.25, abs=0.03)
    graph.until(drive, 20)
    assert graph.stop("pick_and_place") == 0
    graph.until(lambda: not any(commands[-1].data), 5)
