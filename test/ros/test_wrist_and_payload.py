"""Two nodes at pick and place, on an arm with a wrist sensor and a tool but no joint torques."""

import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import InertiaStamped, WrenchStamped
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState, MultiDOFJointState
from std_srvs.srv import Trigger

SET_UP = (
    *("--preset", "ur"),
    *("-p", "wrist_sensor.link:=flange", "-p", "wrist_sensor.sign:=-1"),
    *("-p", "tool.shape:=box 0.08 0.05 0.12", "-p", "tool.xyz:=[0, 0, 0.06]"),
)


def test_the_load_is_published_and_the_tool_is_changed_while_running(graph):
    found, torques = graph.listen(MultiDOFJointState, "contacts"), graph.listen(JointState, "external_torque")
    payloads, wrists = (
        graph.listen(InertiaStamped, "payload"),
        graph.listen(WrenchStamped, "external_wrist_wrench"),
    )
    for node in ("observer", "estimator"):
        graph.start(node, *SET_UP)
    graph.says("contact_observer", "Waiting for the URDF")
    assert not graph.call(Trigger, "contacts/expect_payload", Trigger.Request()).success
    options = ("scenario:=pick", "await_contacts:=true", "worn:=false", "joint_rate:=250.0")
    graph.start("sim_arm", *SET_UP, *(part for option in options for part in ("-p", option)))

    graph.until(lambda: found and torques and wrists and payloads and payloads[-1].inertia.m > 0.15)
    assert (payloads[0].inertia.m, payloads[-1].header.frame_id) == (0, "link_7")
    assert (len(torques[-1].position), len(torques[-1].effort), wrists[-1].header.frame_id) == (
        7,
        0,
        "flange",
    )
    graph.until(lambda: found[-1].joint_names)

    changes = [Parameter("tool.shape", value=shape) for shape in ("box 1", "", "sphere 0.05")]
    request = SetParameters.Request(parameters=[change.to_parameter_msg() for change in changes])
    results = graph.call(SetParameters, "contact_estimator/set_parameters", request).results
    assert [result.successful for result in results] == [False, True, True]
    assert "'box X Y Z'" in results[0].reason
    found.clear()
    graph.until(lambda: len(found) > 50, 20)
    assert graph.call(Trigger, "contacts/expect_payload", Trigger.Request()).success
