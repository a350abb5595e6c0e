"""The nodes beside other people's: presets, namespaces, shared parameters and descriptions."""

import os

import numpy as np
import pytest
import yaml

from contact_flow_filter import Fault, Settings, reference_urdf
from contact_flow_filter.files import cache_directory
from contact_flow_filter.parameters import read_parameters

pytest.importorskip("rclpy")

from rclpy.parameter import Parameter, parameter_value_to_python
from sensor_msgs.msg import JointState, MultiDOFJointState
from std_msgs.msg import String

from contact_flow_filter.messages.markers import blind_markers
from contact_flow_filter.ros import qos
from contact_flow_filter.ros.base import ArmNode, ros_parameters
from contact_flow_filter.ros.message_types import TYPES


def test_a_preset_in_a_namespace_with_a_bad_description_and_no_home(graph, tmp_path, monkeypatch):
    """One run for all of it, since starting the nodes is what costs."""
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_directory().parent))
    monkeypatch.setenv("HOME", str(home))
    for name in ("ROS_HOME", "ROS_LOG_DIR", "ORT_DISABLE_TELEMETRY"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "cell.yaml").write_text(
        f"""
        /**: {{ros__parameters: {{update_rate: 500}}}}
        {graph.namespace}/**:
          ros__parameters: {{topics: {{joint_states: joints, robot_description: model}}}}
        /other/**: {{ros__parameters: {{effort_sign: 1, topics: {{joint_states: wrong}}}}}}
        """
    )
    options = "--preset", "iiwa", "--params", tmp_path / "cell.yaml"
    found, truth = (graph.listen(MultiDOFJointState, topic) for topic in ("contacts", "true_contacts"))
    joints = graph.listen(JointState, "joints")
    description = graph.node.create_publisher(String, "model", qos.LATCHED)
    description.publish(String(data=""))
    for name in ("observer", "estimator"):
        graph.start(name, *options, "--ros-args", "-p", "publish_frequency:=50.0")
    graph.says("contact_observer", "is empty")
    graph.says("contact_estimator", "is empty")
    graph.until(lambda: "is empty" in graph.log("estimator"))

    graph.start(
        "sim_arm", *options, "-p", "scenario:=steady", "-p", "await_contacts:=true", "-p", "worn:=false"
    )
    graph.until(lambda: sum(bool(message.joint_names) for message in found) > 50)

    def times(messages):
        return np.array([m.header.stamp.sec + 1e-9 * m.header.stamp.nanosec for m in messages])

    assert np.median(np.diff(times(joints))) == pytest.approx(0.01, abs=1e-4)
    first_push, first_felt = (times([m for m in heard if m.joint_names])[0] for heard in (truth, found))
    assert times(found)[0] + 2 < first_push <= first_felt
    assert not graph.node.count_publishers("base_wrench")

    description.publish(String(data="<robot"))
    for name in ("contact_observer", "contact_estimator"):
        assert {item.key: item.value for item in graph.says(name, "XML").values}["fault"] == "bad_urdf"
    graph.spin(0.2)
    found.clear()
    graph.spin(0.3)
    assert not found
    description.publish(String(data=reference_urdf().read_text("utf-8")))
    graph.until(lambda: found)
    assert not list(home.iterdir())


def test_rviz_gets_the_frame_and_the_topic_of_the_description(graph, tmp_path, monkeypatch):
    (tmp_path / "rviz2").write_text('#!/bin/sh\necho "$@"')
    (tmp_path / "rviz2").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    description = graph.node.create_publisher(String, "/lbr/robot_description", qos.LATCHED)
    description.publish(String(data='<robot name="a"><link name="plinth"/></robot>'))
    graph.start("rviz", "--preset", "iiwa", "--likely-frame", "other")
    assert graph.processes["rviz"].wait(60) == 0
    for text in ("-f plinth", "robot_description:=/lbr/robot_description", f"__ns:={graph.namespace}"):
        assert text in graph.log("rviz")


def test_a_dump_of_the_parameters_loads_back(ros, tmp_path):
    given = {"gravity": [0, 1e-5, -9.8], "effort_sign": -1, "calibration": "2024-01-02"}
    dump = {}
    for name, more in (("contact_observer", {"payload.mass": 2.0}), ("contact_estimator", {})):
        node = ArmNode(name, given | more)
        values = {
            key: parameter_value_to_python(parameter.get_parameter_value())
            for key, parameter in node.get_parameters_by_prefix("").items()
        }
        for key in node.settings.to_parameters():
            assert node.set_parameters_atomically([Parameter(key, value=values[key])]).successful, key
        assert not node.set_parameters_atomically([Parameter("seed", value=1)]).successful
        dump[f"/{name}"] = {"ros__parameters": values}
        node.destroy_node()
    path = tmp_path / "dump.yaml"
    path.write_text(yaml.safe_dump(dump))
    expected = Settings.from_parameters(given | {"payload.mass": 2.0})
    assert Settings.from_parameters(read_parameters([path])) == expected
    node = ros.create_node("contact_observer", cli_args=["--ros-args", "--params-file", str(path)])
    assert Settings.from_parameters(ros_parameters(node)) == expected
    node.destroy_node()


def test_spaces_in_text_are_narrower_than_a_letter_is_high():
    texts = [
        marker for marker in blind_markers(TYPES, "base", Fault("a", "Some words.")).markers if marker.text
    ]
    assert texts
    assert all(0 < marker.scale.x < marker.scale.z for marker in texts)
