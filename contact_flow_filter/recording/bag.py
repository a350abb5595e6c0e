"""Streaming the joint states and the wrenches out of a bag, of ROS 2 or ROS 1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from contact_flow_filter.errors import RecordingError
from contact_flow_filter.messages.decoding import JOINT_STATE, WRENCH_STAMPED
from contact_flow_filter.observer.messages import Heard, Stream
from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.recording.bag_file import BagFile, absolute
from contact_flow_filter.recording.bag_folder import files_of

STRING = "std_msgs/msg/String"
_BATCH = 1000  # messages decoded in one go, which keeps the decoder in the processor's caches


@dataclass(frozen=True)
class Bag:
    path: Path
    """The bag's folder, its metadata.yaml, or one file."""
    joint_topic: str = "/joint_states"
    wrench_topic: str | None = "/base_wrench"
    """None leaves the wrench out."""
    start: float = 0.0
    end: float = math.inf
    """[s] from the bag's first message."""
    other_joint_topics: tuple[str, ...] = ()
    """Read if the bag has them: a preset names a gripper's topic, with or without a gripper."""
    description_topic: str = "/robot_description"
    wrist_topic: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise RecordingError(
                f"--start ({self.start:g}) must be at least 0, and less than --end ({self.end:g})."
            )

    def messages(self, title: str = "Reading", progress: Progress = no_progress) -> Iterator[Heard]:
        """In the order recorded."""
        topics = {self._required(self.joint_topic, JOINT_STATE, "--joint-topic or --namespace.")}
        topics |= {(absolute(topic), JOINT_STATE) for topic in self.other_joint_topics}
        streams: dict[str, Stream] = {topic: "joint_states" for topic, _ in topics}
        if self.wrench_topic is not None:
            remedy = "--wrench-topic, or pass -p use_base_wrench:=false if the arm has no base sensor."
            topics.add(self._required(self.wrench_topic, WRENCH_STAMPED, remedy))
            streams[absolute(self.wrench_topic)] = "base_wrench"
        if self.wrist_topic is not None:
            remedy = "--wrist-topic, or leave wrist_sensor.link empty if the arm has no wrist sensor."
            topics.add(self._required(self.wrist_topic, WRENCH_STAMPED, remedy))
            if absolute(self.wrist_topic) in streams:
                raise RecordingError(
                    f"{self.wrist_topic} is named for both the base and the wrist sensor. "
                    "If the arm has no base sensor, pass -p use_base_wrench:=false."
                )
            streams[absolute(self.wrist_topic)] = "wrist_wrench"
        first, last = self.window()
        records, reached = self.read(topics, first, last), first
        step = max(10**9, (last - first) // 10**4)  # a clock that is set while recording jumps by decades
        for until in progress(range(first + step, last + step, step), title):
            while reached < until and (batch := list(islice(records, _BATCH))):
                reached = batch[-1][0]
                yield from [(streams[topic], message) for _, topic, message in batch]

    def description(self) -> tuple[str, str]:
        """The topic and the text of the URDF that held from `start` to `end`."""
        # A driver in a namespace has its description there, and --joint-topic tells which.
        name = PurePosixPath(self.description_topic).name
        nearby = [str(space / name) for space in PurePosixPath(absolute(self.joint_topic)).parents]
        recorded = self._topics(STRING)
        topic = next((t for t in (absolute(self.description_topic), *nearby) if t in recorded), None)
        if topic is None:
            others = ", ".join(t for t in recorded if "description" in t)
            raise RecordingError(
                f"{self.path} has no URDF on {self.description_topic}. Name the arm's URDF with --urdf FILE"
                + (f", or set topics.robot_description to one of: {others}." if others else ".")
            )
        first, last = self.window()
        texts: set[str] = set()
        for time, _, message in self.read({(topic, STRING)}, 0, 2**63 - 1):
            if (text := message.data.strip()) and (time < last or not texts):
                texts = {text} if time <= first else texts | {text}
        if len(texts) != 1:
            raise RecordingError(
                f"{self.path} has {len(texts)} different URDFs on {topic}. Name the arm's with --urdf FILE, "
                "or choose a stretch that has one with --start and --end."
                if texts
                else f"{self.path} has only an empty URDF on {topic}. Name the arm's URDF with --urdf FILE."
            )
        return topic, texts.pop()

    @cached_property
    def _files(self) -> list[BagFile]:
        try:
            paths = files_of(self.path)
        except OSError as error:
            raise RecordingError(
                f"Cannot read {self.path}: {error.strerror}. Check the path and its permissions."
            ) from error
        if files := [file for file in map(BagFile, paths) if file.connections]:
            return files
        raise RecordingError(f"{self.path} has no messages. Record it again, while the driver runs.")

    def window(self) -> tuple[int, int]:
        """`start` and `end` on the recorder's clock [ns]."""
        begin, finish = min(file.start for file in self._files), max(file.end for file in self._files)
        length = (finish - begin) / 1e9
        if self.start >= length:
            raise RecordingError(f"{self.path} is {length:.1f} s long. Give an earlier --start.")
        return begin + round(1e9 * self.start), begin + round(1e9 * self.end) if self.end < length else finish

    def read(self, topics: set[tuple[str, str]], start: int, stop: int) -> Iterator[tuple[int, str, Any]]:
        for file in self._files:
            yield from file.messages(topics, start, stop)

    def _topics(self, kind: str) -> list[str]:
        return sorted(
            {absolute(c.topic) for file in self._files for c in file.connections if c.msgtype == kind}
        )

    def _required(self, topic: str, kind: str, remedy: str) -> tuple[str, str]:
        if absolute(topic) in (fitting := self._topics(kind)):
            return absolute(topic), kind
        kinds = {
            c.msgtype for f in self._files for c in f.connections if absolute(c.topic) == absolute(topic)
        }
        raise RecordingError(
            f"{self.path} has no {kind} on {topic}{''.join(f', but {other}' for other in sorted(kinds))}. "
            f"Topics of that type: {', '.join(fitting) or 'none'}. Choose one with {remedy}"
        )
