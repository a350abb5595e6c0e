"""The nodes as processes over DDS, fed at 1 kHz: share answered, latency, CPU and memory.

    python -m benchmarks.live [--seconds 30] [--nodes combined separate] [--reliable] [--faults]

Each arrangement and an empty relay take turns of 3 s, so that all meet the same load on the machine.
With --faults, the streams drop out and the nodes are killed and restarted, in turn.
"""

import argparse
import gc
import itertools
import os
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import add_arm_option, hardware, load_arm, table
from contact_flow_filter.messages.outputs import set_vector
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import simulate

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
_TRIAL = 6000  # samples
_TURN = 3.0  # [s]
_NODES = "contact_flow_filter.ros.main"
_PROGRAMS = {"relay": ("relay",), "combined": ("combined",), "separate": ("observer", "estimator")}


@cache
def recorded(urdf: Path) -> list[list[bytes]]:
    """For each millisecond, the serialised joint state and wrench."""
    from geometry_msgs.msg import WrenchStamped
    from rclpy.serialization import serialize_message
    from sensor_msgs.msg import JointState

    (arm, surface), messages = load_arm(urdf), []
    samples = list(simulate(arm, surface, SCENARIOS["moving"], 4, seed=11))
    # Forward, then backward in time, so that the run can loop without a jump.
    for sample, sign in [(s, 1) for s in samples] + [(s, -1) for s in reversed(samples)]:
        joints, wrench = JointState(name=arm.joint_names), WrenchStamped()
        joints.position, joints.effort = sample.position.tolist(), sample.effort.tolist()
        joints.velocity = (sign * sample.velocity).tolist()
        set_vector(wrench.wrench.force, sample.wrench[:3])
        set_vector(wrench.wrench.torque, sample.wrench[3:])
        messages.append([serialize_message(message) for message in (joints, wrench)])
    return messages


class Rig:
    """The driver and the controller of one arrangement, in one thread that does little else."""

    def __init__(self, name: str, urdf: Path, reliable: bool) -> None:
        import rclpy
        from geometry_msgs.msg import WrenchStamped
        from rclpy.experimental import EventsExecutor
        from rclpy.qos import QoSProfile, ReliabilityPolicy
        from sensor_msgs.msg import JointState, MultiDOFJointState

        self.name, self.urdf, self.messages = name, urdf, recorded(urdf)
        node = rclpy.create_node("benchmark", namespace=name)
        qos = QoSProfile(
            depth=10, reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        )
        self.publishers = [
            node.create_publisher(JointState, "joint_states", qos),
            node.create_publisher(WrenchStamped, "base_wrench", qos),
        ]
        node.create_subscription(MultiDOFJointState, "contacts", self.on_contacts, 100, raw=True)
        self.executor = EventsExecutor()
        self.executor.add_node(node)
        self.nodes: dict[str, psutil.Popen] = {}
        self.log, self.tick = tempfile.TemporaryFile(), 0  # noqa: SIM115

    def start(self, name: str) -> None:
        module, function = ("benchmarks.relay", "main") if name == "relay" else (_NODES, name)
        command = [sys.executable, "-c", f"from {module} import {function}; {function}()"]
        options = ["-p", f"urdf:={self.urdf}", "--ros-args", "-r", f"__ns:=/{self.name}"]
        self.nodes[name] = psutil.Popen([*command, *options], stderr=self.log)

    def start_all(self) -> float:
        """Seconds until the first answer."""
        started = time.perf_counter()
        for name in _PROGRAMS[self.name]:
            self.start(name)
        while not all(publisher.get_subscription_count() for publisher in self.publishers):
            if any(node.poll() is not None for node in self.nodes.values()):
                raise SystemExit(os.pread(self.log.fileno(), 10**5, 0).decode())
            time.sleep(0.02)
        self.until_answered()
        return time.perf_counter() - started

    def on_contacts(self, raw: bytes) -> None:
        tick = 1000 * int.from_bytes(raw[4:8], "little") + int.from_bytes(raw[8:12], "little") // 10**6
        if tick >= self.first:
            self.answered[tick - self.first] = time.perf_counter()

    def run(self, seconds: float, muted: tuple[int, ...] = ()) -> np.ndarray:
        """Each sample's latency [s], or NaN if it was not answered."""
        count, self.first = round(1000 * seconds), self.tick
        sent, self.answered = np.zeros(count), np.full(count, np.nan)
        due = time.perf_counter()
        for i in range(count):
            due = max(due + 0.001, time.perf_counter() - 0.002)
            while (wait := due - time.perf_counter()) > 0:
                self.executor.spin_once(timeout_sec=wait)
            stamp = np.array([self.tick // 1000, self.tick % 1000 * 10**6], "<u4").tobytes()
            sent[i] = time.perf_counter()
            for stream, raw in enumerate(self.messages[self.tick % len(self.messages)]):
                if stream not in muted:
                    self.publishers[stream].publish(raw[:4] + stamp + raw[12:])
            self.tick += 1
        self.executor.spin_once(timeout_sec=0.002)
        return self.answered - sent

    def until_answered(self) -> float:
        """Seconds of good data before the answers are back."""
        for tries in range(6000):
            if np.isfinite(self.run(0.02)).mean() > 0.5:
                return 0.02 * (tries + 1)
        raise SystemExit("The nodes do not answer.")

    def restart(self, name: str) -> float:
        """Seconds until the new process says that it is ready; the data flow all the while."""
        self.nodes[name].kill()
        started, end = time.perf_counter(), os.fstat(self.log.fileno()).st_size
        self.start(name)
        nodes = 2 if name == "combined" else 1
        while os.pread(self.log.fileno(), 10**5, end).count(b"Ready") < nodes:
            if self.nodes[name].poll() is not None:
                break
            self.run(0.02)
        return time.perf_counter() - started

    def cpu_seconds(self) -> float:
        return sum(sum(node.cpu_times()[:2]) for node in self.nodes.values())

    def megabytes(self) -> list[int]:
        return [round(node.memory_info().rss / 1e6) for node in self.nodes.values()]


def steady(rigs: list[Rig], seconds: float) -> None:
    """The first rig is the relay."""
    turns: list[list[np.ndarray]] = [[] for _ in rigs]
    cpu = np.zeros(len(rigs))
    for _ in range(max(1, round(seconds / _TURN))):
        for i, rig in enumerate(rigs):
            cpu[i] -= rig.cpu_seconds()
            turns[i].append(1000 * rig.run(_TURN))
            cpu[i] += rig.cpu_seconds()
    latencies, rows = [np.concatenate(turn) for turn in turns], []
    each = cpu / [np.isfinite(latency).sum() for latency in latencies]  # a dropped sample is no saving
    for rig, latency, used in zip(rigs, latencies, each, strict=True):
        p50, p99 = np.nanpercentile(latency, [50, 99])
        rows.append(
            {
                "Nodes": rig.name,
                "Answered [%]": f"{100 * np.isfinite(latency).mean():.2f}",
                "Median [ms]": f"{p50:.3f}",
                "99% [ms]": f"{p99:.2f}",
                "CPU for each answer [ms]": f"{1000 * used:.3f}",
                "Median / relay's": f"{p50 / np.nanmedian(latencies[0]):.2f}",
                "CPU / relay's": f"{used / each[0]:.2f}",
                "Memory [MB]": " + ".join(map(str, rig.megabytes())),
            }
        )
    print(table(rows))


def with_faults(rig: Rig, seconds: float) -> None:
    """Each node lives through half of the run, so that growth of its memory would show."""
    started, recoveries, restarts = time.monotonic(), [], list(rig.nodes)
    for muted in itertools.cycle([(0,), (1,), (0, 1)]):
        elapsed = time.monotonic() - started
        if elapsed > seconds:
            break
        if restarts and elapsed > seconds * (0.7 - 0.1 * len(restarts)):
            rig.run((-rig.tick) % _TRIAL / 1000)  # a push while the observer zeroes is another experiment
            ready = rig.restart(name := restarts.pop())
            recoveries.append(rig.until_answered())
            print(f"{elapsed:5.0f} s: {name} killed; ready in {ready:.1f} s, back in {recoveries[-1]:.2f} s")
        latency = rig.run(min(seconds / 20, 20.0))
        last = np.flatnonzero(np.isfinite(rig.run(1.3, muted)))
        recoveries.append(rig.until_answered())
        print(
            f"{elapsed:5.0f} s: answered {100 * np.isfinite(latency).mean():.1f}%, {rig.megabytes()} MB; "
            f"streams {muted} "
            f"stop: silent after {last.max(initial=0)} ms, back after {recoveries[-1]:.2f} s",
            flush=True,
        )
    print(
        f"longest recovery {max(recoveries):.2f} s; "
        f"nodes alive: {[node.poll() is None for node in rig.nodes.values()]}"
    )


def main() -> None:
    import rclpy

    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--nodes", nargs="+", choices=[*_PROGRAMS][1:], default=[*_PROGRAMS][1:])
    parser.add_argument("--reliable", action="store_true")
    parser.add_argument("--faults", action="store_true")
    options = parser.parse_args()
    rclpy.init()
    names = options.nodes if options.faults else ["relay", *options.nodes]
    rigs = [Rig(name, options.urdf, options.reliable) for name in dict.fromkeys(names)]
    gc.freeze()
    print(hardware())
    try:
        for rig in rigs:
            print(f"{rig.name}: first answer {rig.start_all():.1f} s after the start", flush=True)
            if options.faults:
                with_faults(rig, options.seconds)
        if not options.faults:
            steady(rigs, options.seconds)
    finally:
        for rig in rigs:
            for node in rig.nodes.values():
                node.kill()


if __name__ == "__main__":
    main()
