"""What the nodes would have published, as one MCAP file, with all that a viewer needs to draw the arm."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pinocchio as pin
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.errors import RecordingError
from contact_flow_filter.estimator import ContactEstimator
from contact_flow_filter.files import NO_SCRATCH_ROOM, scratch_folder, writing
from contact_flow_filter.messages import markers, outputs
from contact_flow_filter.messages.regions import JoyMessages, region_markers
from contact_flow_filter.recording.bag_file import BagFile
from contact_flow_filter.recording.stand_ins import STORE, TYPES
from contact_flow_filter.robot.links import link_pose
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Fault

_PARAMETERS = "/contacts/replay_parameters"
_NEVER = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL,
    _NEVER, _NEVER, QosLiveliness.AUTOMATIC, _NEVER, False,
)  # fmt: skip
_REPORT = 1.0  # [s] between diagnostics while nothing changes


def is_output_bag(path: Path) -> bool:
    try:
        return any(connection.topic == _PARAMETERS for connection in BagFile(path).connections)
    except (RecordingError, OSError):
        return False


@contextmanager
def output_bag(path: Path, estimator: ContactEstimator, settings: Settings) -> Iterator["OutputBag"]:
    with scratch_folder() as folder:
        writer = Writer(folder / "bag", version=9, storage_plugin=StoragePlugin.MCAP)
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        with writing(folder, NO_SCRATCH_ROOM):
            writer.open()
        try:
            yield OutputBag(writer, estimator, settings)
        finally:
            with writing(folder, NO_SCRATCH_ROOM):
                writer.close()
        with next(writer.path.glob("*.mcap")).open("rb") as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)


class OutputBag:
    def __init__(self, writer: Writer, estimator: ContactEstimator, settings: Settings) -> None:
        self._writer, self._estimator, self._settings = writer, estimator, settings
        self._connections: dict[str, Any] = {}
        self._contacts = outputs.ContactsMessage(TYPES, estimator.arm.root_link)
        self._header = header = self._contacts.header
        self._torque = TYPES.JointState(header=header, name=list(estimator.joint_names))
        self._wrench = TYPES.WrenchStamped(header=header)
        self._wrist = TYPES.WrenchStamped(
            header=TYPES.Header(stamp=header.stamp, frame_id=settings.wrist_sensor.link)
        )
        self._joys = JoyMessages(TYPES)
        self._epoch: int | None = None
        self._now = 0
        self._fault: Fault | None = None
        self._reported_at = self._displayed_at = float("-inf")

    def add(self, moment: Moment) -> None:
        elapsed, first = round(1e9 * moment.time), self._epoch is None
        self._epoch = moment.stamp - elapsed if self._epoch is None else self._epoch
        self._now = max(self._epoch + elapsed, 0)  # viewers need a time that never goes back
        contacts = self._contacts.fill(*divmod(moment.stamp, 10**9), moment.contacts)
        if first:
            parameters = json.dumps(self._settings.to_parameters())
            self._write("/robot_description", TYPES.String(data=self._estimator.arm.urdf.text), _LATCHED)
            self._write(_PARAMETERS, TYPES.String(data=parameters), _LATCHED)
        fault = moment.result if isinstance(moment.result, Fault) else None
        if not fault:
            self._write("/contacts", contacts)
            self._write("/contacts/details", outputs.details(TYPES, self._header, moment.contacts))
            self._write_residual(moment)
        if moment.buttons and (joy := self._joys.due(self._header, moment.time, moment.buttons)):
            self._write("/contacts/buttons", joy)
        changed = (fault and fault.name) != (self._fault and self._fault.name)
        if changed or moment.time - self._reported_at >= _REPORT:
            self._fault, self._reported_at = fault, moment.time
            status = outputs.status(TYPES, "contact_estimator", fault, " ".join(self._estimator.notes))
            self._write("/diagnostics", TYPES.DiagnosticArray(header=self._header, status=[status]))
        if changed or moment.time - self._displayed_at >= 1 / self._settings.display_rate:
            self._displayed_at = moment.time
            self._display(moment)

    def finish(self) -> None:
        pass

    def _write_residual(self, moment: Moment) -> None:
        self._torque.position = moment.position
        if moment.torque is not None:
            self._torque.effort = moment.torque
        self._write("/external_torque", self._torque)
        for topic, message, wrench in (
            ("/external_wrench", self._wrench, moment.wrench),
            ("/external_wrist_wrench", self._wrist, moment.wrist),
        ):
            if wrench is not None:
                outputs.set_wrench(message.wrench, wrench)
                self._write(topic, message)

    def _display(self, moment: Moment) -> None:
        arm = self._estimator.arm
        if isinstance(moment.result, Fault):
            self._write("/contacts/markers", markers.blind_markers(TYPES, arm.root_link, moment.result))
            return
        assert moment.position is not None
        assert moment.buttons is not None
        shown = markers.contact_markers(TYPES, arm.root_link, moment.result)
        shown.markers += region_markers(TYPES, self._estimator.regions, moment.buttons)
        self._write("/contacts/markers", shown)
        self._write("/contacts/particles", outputs.particles(TYPES, self._header, self._estimator.belief()))
        self._write(
            "/payload", outputs.payload(TYPES, self._header.stamp, arm, self._estimator.payload_inertia)
        )
        frames = []
        for link in [link for link in arm.links if link != arm.root_link]:
            pose = pin.SE3ToXYZQUAT(
                pin.SE3(link_pose(arm, moment.position, moment.mount, link, moment.fingers))
            ).tolist()
            frame = TYPES.TransformStamped(header=self._header, child_frame_id=link)
            place, turn = frame.transform.translation, frame.transform.rotation
            place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w = pose
            frames.append(frame)
        self._write("/tf", TYPES.TFMessage(transforms=frames))

    def _write(self, topic: str, message: Any, *qos: Qos) -> None:
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=STORE, offered_qos_profiles=qos
            )
        self._writer.write(self._connections[topic], self._now, STORE.serialize_cdr(message, kind))
