"""What the two nodes share: settings, the arm's description, logging and diagnostics."""

import array
import gc
import logging
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.serialization import deserialize_message
from std_msgs.msg import String

from contact_flow_filter.errors import ContactFlowError, RobotError, SettingsError
from contact_flow_filter.messages import outputs
from contact_flow_filter.messages.decoding import Decoder
from contact_flow_filter.parameters import own_parameters
from contact_flow_filter.progress import in_lines
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.ros import qos, timers
from contact_flow_filter.ros.chain_finder import ChainFinder
from contact_flow_filter.ros.message_types import TYPES
from contact_flow_filter.settings import Settings, declared
from contact_flow_filter.values import Fault

TOOL_PARAMETERS = tuple(name for name, _ in declared() if name.startswith("tool."))
_WATCH = 0.02  # [s] between looks at the node's state
_REPORT = 1.0  # [s] between diagnostics while nothing changes


def ros_parameters(node: Node, also: Collection[str] = ()) -> dict[str, Any]:
    """Ours, of those that came through ROS, where a parent launch file may set any for all its nodes."""
    return own_parameters({name: given.value for name, given in node._parameter_overrides.items()}, also)


class ArmNode(Node):
    """Subclasses call `begin` last in their constructor, and get `prepare` once the arm is known."""

    changeable: tuple[str, ...] = ()
    """The parameters that may be set while the node runs."""

    def __init__(self, name: str, parameters: dict[str, Any]) -> None:
        super().__init__(name)
        # One handler for the process, or two nodes would log each of the library's warnings twice.
        logging.getLogger("contact_flow_filter").handlers = [_ToRos(self.get_logger())]
        self.progress = in_lines(self.get_logger().info)
        self.settings = Settings.from_parameters(parameters | ros_parameters(self))
        values = self.settings.to_parameters()
        for key, field in declared():
            fixed = key not in self.changeable
            about = ParameterDescriptor(description=field.description, read_only=fixed, dynamic_typing=True)
            self.declare_parameter(key, values[key], about, ignore_override=True)
        self.add_on_set_parameters_callback(self._on_parameters)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", qos.OUTPUT)
        self._description: str | None = None
        self._finder: ChainFinder | None = None
        self._unready: Fault | None = Fault(
            "no_urdf",
            f"Waiting for the URDF on {self.resolve_topic_name(self.settings.topics.robot_description)}. "
            "Start robot_state_publisher, or set the parameter 'urdf'.",
        )
        self._reported: Fault | None = None
        self._unlogged: Fault | None = None
        self._reported_at = time.monotonic()

    def begin(self) -> None:
        if self.settings.urdf:
            self._take(Urdf.from_file(self.settings.urdf))
        else:
            self.create_subscription(
                String, self.settings.topics.robot_description, self._on_description, qos.LATCHED
            )
        timers.every(_WATCH, self._watch)

    def set_parameters_atomically(self, parameter_list: list[Any]) -> SetParametersResult:
        """A read-only parameter may be set to its own value, as `ros2 param load` does with a dump."""
        held = self.settings.to_parameters()

        def changes(parameter: Any) -> bool:
            value = parameter.value
            listed = list(value) if isinstance(value, array.array) else value
            return parameter.name not in held or listed != held[parameter.name]

        return super().set_parameters_atomically([*filter(changes, parameter_list)])

    def listen(self, kind: Any, topic: str, callback: Callable[[Any], None]) -> None:
        """To joint states or wrenches. Having rclpy build each message would triple the cost of taking it."""
        decode = Decoder(lambda data: deserialize_message(data, kind)).decode

        def take(data: bytes) -> None:
            try:
                message = decode(data)
            except RuntimeError:  # malformed, and dropped as ROS would drop it
                return
            callback(message)

        self.create_subscription(kind, topic, take, qos.INPUT, raw=True)

    def prepare(self, arm: Arm) -> None:
        raise NotImplementedError

    def forget(self) -> None:
        """The arm's description has become unusable: publish nothing until the next `prepare`."""
        raise NotImplementedError

    def fault(self) -> Fault | None:
        """Asked 50 times a second once the arm is known."""
        raise NotImplementedError

    def figures(self, seconds: float) -> dict[str, str]:
        """For the diagnostics, about the `seconds` since they were last asked for."""
        raise NotImplementedError

    def caution(self) -> str:
        """What is amiss although the node works."""
        return ""

    def admit(self, settings: Settings, changed: Collection[str]) -> None:
        """Raise a `ContactFlowError` to refuse settings that are about to be taken."""

    def settings_changed(self) -> None:
        pass

    def fault_changed(self, fault: Fault | None) -> None:
        pass

    def _take(self, urdf: Urdf) -> None:
        self._drop_arm()
        self._finder = ChainFinder(self, urdf, self.settings)
        self._find_arm(self._finder)

    def _drop_arm(self) -> None:
        self.forget()
        if self._finder:
            self._finder.close()
        self._finder = None

    def _find_arm(self, finder: ChainFinder) -> None:
        if isinstance(joints := finder.joints(), Fault):
            self._unready = joints
            return
        self._drop_arm()
        arm = Arm.of(finder.urdf, self.settings.model_copy(update={"joints": tuple(joints)}))
        self.prepare(arm)
        self._unready = None
        gc.freeze()
        self.get_logger().info(f"Ready for '{arm.name}', with the joints {', '.join(arm.joint_names)}.")

    def _on_description(self, message: String) -> None:
        if message.data == self._description:
            return
        self._description = message.data
        topic = self.resolve_topic_name(self.settings.topics.robot_description)
        try:
            if not message.data.strip():
                raise RobotError(f"The description on {topic} is empty. Publish the arm's URDF there.")
            self._take(Urdf.from_text(message.data, topic))
        except (RobotError, SettingsError) as error:
            self._refuse(error)

    def _refuse(self, error: ContactFlowError) -> None:
        self._drop_arm()
        self._unready = Fault("bad_urdf" if isinstance(error, RobotError) else "bad_settings", str(error))

    def _on_parameters(self, parameters: Iterable[Any]) -> SetParametersResult:
        changes = own_parameters({parameter.name: parameter.value for parameter in parameters})
        try:
            settings = Settings.from_parameters(self.settings.to_parameters() | changes)
            self.admit(settings, changes.keys())
        except ContactFlowError as error:
            return SetParametersResult(successful=False, reason=str(error))
        if settings != self.settings:
            self.settings = settings
            self.settings_changed()
        return SetParametersResult(successful=True)

    def _watch(self) -> None:
        if self._finder:
            try:
                self._find_arm(self._finder)
            except (RobotError, SettingsError) as error:
                self._refuse(error)
        fault, now = self._unready or self.fault(), time.monotonic()
        if fault != self._reported:
            self.fault_changed(fault)
            self._unlogged = fault
        elif now - self._reported_at < _REPORT:
            return
        if fault and self._unlogged and not fault.passing:
            logged = self.get_logger().warning(fault.message, throttle_duration_sec=1.0)
            self._unlogged = None if logged else fault  # one that the throttle drops is tried again
        figures = {} if self._unready else self.figures(now - self._reported_at)
        self._reported, self._reported_at = fault, now
        name, caution = self.get_fully_qualified_name().lstrip("/"), "" if fault else self.caution()
        status = outputs.status(TYPES, name, fault, caution, figures)
        report = DiagnosticArray(status=[status])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)


class _ToRos(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__(logging.WARNING)
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.warning(record.getMessage())
