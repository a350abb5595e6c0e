"""The nodes as processes over DDS, fed by a simulated driver: share answered, latency, CPU and memory.

    python -m benchmarks.live [--seconds 30] [--nodes combined separate] [--rate 1000] [--reliable] [--faults]

Each arrangement and an empty relay take turns of 3 s, so that all meet the same load on the machine.
With --faults, each kind in `injection` strikes in turn, also during pushes; a round takes two minutes.
"""

import argparse
import gc
import itertools
import os
import struct
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import add_arm_option, hardware, load_arm, table
from benchmarks.injection import KINDS, Case
from contact_flow_filter.messages.outputs import set_wrench
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import Sample, simulate

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
_EPOCH = 1_800_000_000_000  # [ms] at which the loop begins
_STAMP = struct.Struct("<iI")
_EMPTY = 100  # [bytes] an answer with a contact is longer
_TURN = 3.0  # [s]
_NODES = "contact_flow_filter.ros.main"
_PROGRAMS = {"relay": ("relay",), "combined": ("combined",), "separate": ("observer", "estimator")}


@cache
def looped(urdf: Path) -> list[Sample]:
    """A sample for each millisecond: forward, then backward in time, so that a run can loop with no jump."""
    samples = list(simulate(*load_arm(urdf), SCENARIOS["moving"], 4, seed=11))
    return samples + [sample._replace(velocity=-sample.velocity) for sample in reversed(samples)]


def serialised(urdf: Path, case: Case) -> list[list[bytes]]:
    """The joint states, and the wrenches."""
    from geometry_msgs.msg import WrenchStamped
    from rclpy.serialization import serialize_message
    from sensor_msgs.msg import JointState

    joints, wrench, streams = JointState(name=load_arm(urdf)[0].joint_names), WrenchStamped(), [[], []]
    for values in case.joints.values:
        joints.position, joints.velocity, joints.effort = values.reshape(3, -1).tolist()
        streams[0].append(serialize_message(joints))
    for values in case.wrench.values:
        set_wrench(wrench.wrench, values)
        streams[1].append(serialize_message(wrench))
    return streams


@cache
def recorded(urdf: Path) -> list[tuple[bytes, bytes]]:
    return list(zip(*serialised(urdf, Case(looped(urdf), 0.0, 0.0)), strict=True))


class Rig:
    """The driver and the controller of one arrangement, in one thread that does little else."""

    def __init__(self, name: str, urdf: Path, reliable: bool, rate: int) -> None:
        import rclpy
        from geometry_msgs.msg import WrenchStamped
        from rclpy.experimental import EventsExecutor
        from rclpy.qos import QoSProfile, ReliabilityPolicy
        from sensor_msgs.msg import JointState, MultiDOFJointState

        self.name, self.urdf, self.samples, self.messages = name, urdf, looped(urdf), recorded(urdf)
        self.tick, self.period, self.due = _EPOCH, 1000 // rate, 0.0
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
        self.log = tempfile.TemporaryFile()  # noqa: SIM115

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
            self.require_alive()
            time.sleep(0.02)
        self.until_answered()
        return time.perf_counter() - started

    def require_alive(self) -> None:
        if any(node.poll() is not None for node in self.nodes.values()):
            self.log.seek(0)
            raise SystemExit(self.log.read()[-(10**4) :].decode(errors="replace"))

    def on_contacts(self, raw: bytes) -> None:
        sec, nanosec = _STAMP.unpack_from(raw, 4)
        self.answers[1000 * sec + round(nanosec / 10**6)] = time.perf_counter(), len(raw) > _EMPTY

    def wait(self, seconds: float) -> None:
        """From the end of the last wait, unless that is long past."""
        self.due = max(self.due + seconds, time.perf_counter() - 0.002)
        while (left := self.due - time.perf_counter()) > 0:
            self.executor.spin_once(timeout_sec=left)

    def publish(self, stream: int, raw: bytes, microseconds: int) -> None:
        sec, rest = divmod(microseconds, 10**6)
        self.publishers[stream].publish(raw[:4] + _STAMP.pack(sec, 1000 * rest) + raw[12:])

    def advance(self, seconds: float) -> range:
        """The stamps of the next samples [ms]."""
        ticks = range(self.tick, self.tick + round(1000 * seconds), self.period)
        self.tick = ticks[-1] + self.period
        return ticks

    def run(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's latency [s], or NaN if it was not answered; and whether a touch was judged right."""
        ticks, sent, self.answers = self.advance(seconds), [], {}
        for tick in ticks:
            self.wait(self.period / 1000)
            sent.append(time.perf_counter())
            for stream, raw in enumerate(self.messages[tick % len(self.messages)]):
                self.publish(stream, raw, 1000 * tick)
        self.executor.spin_once(timeout_sec=0.002)
        answered, felt = np.transpose([self.answers.get(tick, (np.nan, np.nan)) for tick in ticks])
        touched = [bool(self.samples[tick % len(self.samples)].contacts) for tick in ticks]
        return answered - sent, felt == touched

    def suffer(self, kind: str, seed: int) -> None:
        """A fault of 20 ms to 1.5 s. One that is for good, such as a tare, is undone at its end."""
        ticks = self.advance(0.1 + 0.02 * 75 ** np.random.default_rng([seed, 7]).random())
        samples = [self.samples[tick % len(self.samples)]._replace(time=tick / 1000) for tick in ticks]
        KINDS[kind](case := Case(samples, samples[0].time + 0.05, samples[-1].time - 0.05, seed))
        streams, last = (
            zip((case.joints, case.wrench), serialised(self.urdf, case), strict=True),
            ticks[0] / 1000,
        )
        for arrival, number, stamp, raw in sorted(
            (arrival, number, stamp, raw)
            for number, (stream, messages) in enumerate(streams)
            for arrival, stamp, raw in zip(stream.arrival, stream.stamp, messages, strict=True)
        ):
            self.wait(arrival - last)
            self.publish(number, raw, round(1e6 * stamp))
            last = arrival

    def until_answered(self) -> float:
        """Seconds of good data before the answers are back."""
        for tries in range(6000):
            self.require_alive()
            if np.isfinite(self.run(0.02)[0]).mean() > 0.5:
                return 0.02 * (tries + 1)
        raise SystemExit("The nodes do not answer.")

    def restart(self, name: str) -> float:
        """Seconds until the new process says that it is ready; the data flow all the while."""
        self.nodes[name].kill()
        started, end = time.perf_counter(), os.fstat(self.log.fileno()).st_size
        self.start(name)
        nodes = 2 if name == "combined" else 1
        while os.pread(self.log.fileno(), 10**5, end).count(b"Ready") < nodes:
            self.require_alive()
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
            turns[i].append(1000 * rig.run(_TURN)[0])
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
    """The nodes are killed only at the end, so that growth of their memory would show."""
    started, cpu, seeds, rows = time.monotonic(), rig.cpu_seconds(), itertools.count(), []
    while not rows or time.monotonic() < started + seconds:
        recoveries, runs = {}, []
        for kind, seed in zip(KINDS, seeds, strict=False):
            rig.suffer(kind, seed)
            recoveries[kind] = rig.until_answered()
            runs.append(rig.run(2.0))
        latency, right = np.concatenate(runs, axis=1)
        slowest = max(recoveries, key=recoveries.__getitem__)
        rows.append(
            {
                "Time [s]": f"{time.monotonic() - started:.0f}",
                "Faults": str(len(KINDS) * (len(rows) + 1)),
                "Longest recovery [s]": f"{recoveries[slowest]:.2f} ({slowest})",
                "Answered after a fault [%]": f"{100 * np.isfinite(latency).mean():.1f}",
                "Of those, rightly touched or not [%]": f"{100 * right[np.isfinite(latency)].mean():.1f}",
                "Memory [MB]": " + ".join(map(str, rig.megabytes())),
            }
        )
        print(table(rows) if len(rows) == 1 else table(rows).splitlines()[-1], flush=True)
    print(f"The nodes took {(rig.cpu_seconds() - cpu) / (time.monotonic() - started):.2f} of a core.")
    for name in list(rig.nodes):
        ready = rig.restart(name)
        print(f"{name} killed: ready in {ready:.1f} s, and answering {rig.until_answered():.2f} s later")


def main() -> None:
    import rclpy

    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--nodes", nargs="+", choices=[*_PROGRAMS][1:], default=[*_PROGRAMS][1:])
    parser.add_argument("--rate", type=int, choices=(1000, 500, 250, 200, 100), default=1000)
    parser.add_argument("--reliable", action="store_true")
    parser.add_argument("--faults", action="store_true")
    options = parser.parse_args()
    rclpy.init()
    names = options.nodes if options.faults else ["relay", *options.nodes]
    rigs = [Rig(name, options.urdf, options.reliable, options.rate) for name in dict.fromkeys(names)]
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
