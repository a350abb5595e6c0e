"""The nodes as separate processes, over DDS. Under load messages get lost, so nothing here counts on all."""

import re
import sched
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import command, entry_point, samples_of

from contact_flow_filter import reference_urdf

pytest.importorskip("rclpy")

from geometry_msgs.msg import WrenchStamped
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState, MultiDOFJointState, PointCloud2
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from contact_flow_filter.messages.outputs import DETAILS, PARTICLES, set_vector
from contact_flow_filter.ros import timers

URDF = "-p", f"urdf:={reference_urdf()}"


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


def by_stamp(messages):
    return {(m.header.stamp.sec, m.header.stamp.nanosec): m for m in messages}


def start_all(graph, *simulator):
    """The simulator is last, so that the nodes and those who listen to them miss little of it."""
    for name in ("observer", "estimator"):
        graph.start(name, *URDF)
    graph.says("contact_observer", "stale")
    graph.says("contact_estimator", "joint states")
    if "contacts/markers" in graph.heard:
        graph.until(lambda: graph.heard["contacts/markers"])
    graph.start("sim_arm", *simulator)


def test_a_subscriber_gets_the_pushes_on_the_simulated_arm(graph):
    found, truth = (graph.listen(MultiDOFJointState, topic) for topic in ("contacts", "true_contacts"))
    markers = graph.listen(MarkerArray, "contacts/markers")
    details, particles = (
        graph.listen(PointCloud2, f"contacts/{topic}") for topic in ("details", "particles")
    )
    start_all(graph, "-p", "scenario:=steady", "-p", "await_contacts:=true", "-p", "worn:=false")
    for heard in (found, truth):
        graph.until(lambda: sum(len(m.joint_names) == 2 for m in heard) > 400)  # noqa: B023
    graph.until(lambda: not found[-1].joint_names and all(m.ns != "force" for m in markers[-1].markers))

    true, clouds = by_stamp(truth), by_stamp(details)
    pairs = [
        (stamp, m, true[stamp]) for stamp, m in by_stamp(found).items() if stamp in true and stamp in clouds
    ]
    assert np.mean([m.joint_names == t.joint_names for _, m, t in pairs]) > 0.85
    twos = [(stamp, m, t) for stamp, m, t in pairs if len(m.joint_names) == len(t.joint_names) == 2]
    stamp, message, expected = twos[len(twos) // 2]
    points = np.frombuffer(clouds[stamp].data, DETAILS)
    assert (message.header.frame_id, message.twist, points["id"][0] < points["id"][1]) == ("link_0", [], True)
    for k in range(2):
        place, q = xyz(message.transforms[k].translation), message.transforms[k].rotation
        np.testing.assert_allclose(place, xyz(expected.transforms[k].translation), atol=0.02)
        np.testing.assert_allclose(xyz(message.wrench[k].force), xyz(expected.wrench[k].force), atol=3)
        np.testing.assert_allclose([points[k][axis] for axis in "xyz"], place, atol=1e-6)
        normal = Rotation.from_quat([q.x, q.y, q.z, q.w]).apply([0, 0, 1])
        np.testing.assert_allclose([points[k][f"normal_{axis}"] for axis in "xyz"], normal, atol=1e-5)
        assert normal @ xyz(message.wrench[k].force) < 0
    assert any(len(set(np.frombuffer(cloud.data, PARTICLES)["rgb"])) == 2 for cloud in particles)

    assert all(array.markers[0].action == Marker.DELETEALL for array in markers)
    assert any(marker.text.startswith("BLIND") for marker in markers[0].markers)
    arrows = [[marker for marker in array.markers if marker.ns == "force"] for array in markers]
    assert {len(shown) for shown in arrows} >= {0, 1, 2}
    assert not arrows[-1]
    assert len({(a.id, a.color.r, a.color.g) for shown in arrows for a in shown}) == len(
        {a.id for shown in arrows for a in shown}
    )
    labels = [marker.text for array in markers for marker in array.markers if marker.ns == "label"]
    assert any(re.fullmatch(rf"{expected.joint_names[1]}\n\d+\.\d N", label) for label in labels)
    assert "Proposals come from: flow model" in graph.log("estimator")
    figures = {item.key: item.value for item in graph.status("contact_estimator").values}
    assert re.match(r"flow model .* on c|geometry", figures["proposals"])  # on a busy machine it gives way

    for name in ("sim_arm", "estimator", "observer"):
        assert (graph.stop(name), "Traceback" in graph.log(name)) == (0, False), graph.log(name)


def test_late_nodes_services_restarts_and_silence(graph):
    found = graph.listen(MultiDOFJointState, "contacts")
    torques, wrenches = (
        graph.listen(JointState, "external_torque"),
        graph.listen(WrenchStamped, "external_wrench"),
    )

    def answers():
        found.clear()
        graph.until(lambda: len(found) > 50)

    graph.start("sim_arm", "--ros-args", "-p", "scenario:=free")
    graph.until(lambda: "Simulating" in graph.log("sim_arm"))
    for name in ("observer", "estimator"):  # the URDF was published before these start, and /clock never is
        graph.start(name, "--ros-args", "-p", "use_sim_time:=true")
    answers()
    graph.until(lambda: by_stamp(torques).keys() & by_stamp(wrenches).keys(), 20)
    assert len(torques[-1].position) == len(torques[-1].effort) == 7

    for service in ("contacts/zero", "contacts/reset"):
        graph.heard["/diagnostics"].clear()
        assert graph.call(Trigger, service, Trigger.Request()).success
        graph.until(
            lambda: any("Zeroing" in s.message for m in graph.heard["/diagnostics"] for s in m.status)
        )
        answers()
    changes = [
        Parameter("payload.mass", value=-1.0),
        Parameter("seed", value=3),
        Parameter("payload.mass", value=0.01),
    ]
    request = SetParameters.Request(parameters=[change.to_parameter_msg() for change in changes])
    results = graph.call(SetParameters, "contact_observer/set_parameters", request).results
    assert [result.successful for result in results] == [False, False, True]

    done = command(
        "check",
        "--joint-topic",
        f"{graph.namespace}/joint_states",
        "--seconds",
        "2",
        *URDF,
        "-p",
        "use_base_wrench:=false",
    )
    assert re.search(r"joint states\s+\d+ Hz", done.stdout), done.stdout

    graph.processes.pop("observer").kill()
    graph.says("contact_estimator", "Start observer_node")
    graph.start("observer")
    graph.until(lambda: "Ready" in graph.log("observer"))  # answers from before may still be queued
    answers()
    graph.stop("sim_arm")
    assert graph.says("contact_observer", "stale").level == b"\x02"
    graph.says("contact_estimator", "joint_states")
    found.clear()
    graph.spin(0.3)
    assert not found


def test_a_best_effort_driver_with_faults_and_a_burst(graph, arm):
    found = graph.listen(MultiDOFJointState, "contacts")
    qos = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
    joints, wrenches = (
        graph.node.create_publisher(*topic, qos)
        for topic in ((JointState, "joint_states"), (WrenchStamped, "base_wrench"))
    )
    for name in ("observer", "estimator"):
        graph.start(name, *URDF)
    graph.says("contact_observer", "stale")
    graph.says("contact_estimator", "joint states")
    ticks, sample, wrench = iter(range(10**9)), samples_of()[0], WrenchStamped()
    set_vector(wrench.wrench.force, sample.wrench[:3])

    def drive(count, pause=0.001, **fields):
        state = JointState(
            **{"name": arm.joint_names, "position": sample.position, "effort": sample.effort} | fields
        )
        wrench.header = state.header
        for _ in range(count):
            state.header.stamp.sec, state.header.stamp.nanosec = divmod(next(ticks) * 10**6, 10**9)
            joints.publish(state)
            wrenches.publish(wrench)
            graph.spin(pause)
        return True

    def blames(text, **fields):
        graph.until(lambda: drive(100, **fields) and text in graph.status("contact_observer").message, 30)
        found.clear()
        drive(100, **fields)
        assert not found

    graph.until(lambda: drive(100) and found)
    blames("effort of joint_2", effort=[0.0, np.nan, 0.0, 0.0, 0.0, 0.0, 0.0])
    blames("franka/joint_states", effort=[])
    blames("lack joint_7", name=[*arm.joint_names[:6], "other"])
    graph.until(lambda: drive(100) and found)
    graph.processes["observer"].send_signal(19)  # stopped, so that the input outruns it
    drive(3000, 0)
    graph.processes["observer"].send_signal(18)
    found.clear()
    graph.spin(1.5)
    assert len(found) < 300
    graph.until(
        lambda: (
            drive(100)
            and int({v.key: v.value for v in graph.status("contact_observer").values}["joint states dropped"])
            > 2000
        ),
        30,
    )
    assert not any(message.joint_names for message in found)


def test_a_timer_does_not_wait_for_the_messages_that_came_before_it(graph, monkeypatch):
    monkeypatch.setattr(timers, "_schedule", sched.scheduler())
    heard, looks = graph.listen(JointState, "backlog"), []
    driver = graph.node.create_publisher(JointState, "backlog", 200)
    graph.until(driver.get_subscription_count)
    for _ in range(100):
        driver.publish(JointState())
    timers.every(0.01, lambda: looks.append(len(heard)))
    time.sleep(0.01)
    while len(heard) < 100:
        timers.spin_once(graph.executor)
    assert looks[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ros-args", "-p", "use_base_wrenh:=false"], "use_base_wrench"),
        (["-p", "urdf:=nowhere.urdf"], "nowhere.urdf"),
        (["-p", "topics.joint_states:=joint states"], "topics.*"),
    ],
)
def test_a_bad_parameter_ends_a_node_with_a_message(ros, arguments, message):
    done = subprocess.run(
        [*entry_point("ros.main", "observer"), *arguments], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_the_example_controller_yields_and_stops(graph):
    commands, torques = (
        graph.listen(Float64MultiArray, "joint_velocity_command"),
        graph.listen(JointState, "external_torque"),
    )
    graph.start(
        "controller", line=[sys.executable, Path(__file__).parents[2] / "examples" / "yield_to_push.py"]
    )
    start_all(graph, "-p", "scenario:=steady", "-p", "await_contacts:=true")

    def work():
        """Of a push on the arm, which would stand still but for the controller."""
        if len(torques) < 200 or len(commands) < 10 or not all(np.any(c.data) for c in commands[-10:]):
            return 0.0
        first, last = torques[-200], torques[-1]
        return np.subtract(last.position, first.position) @ first.effort

    graph.until(lambda: work() > 1e-3)
    graph.processes.pop("estimator").kill()
    graph.spin(0.3)
    commands.clear()
    graph.until(lambda: len(commands) > 10 and np.linalg.norm(torques[-1].effort) > 1.0)
    assert not np.any([command.data for command in commands[-5:]])
