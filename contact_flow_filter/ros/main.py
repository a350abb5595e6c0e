"""The executables. Besides `--ros-args`, each takes `--params FILE`, `--preset NAME` and `-p name:=value`."""

import argparse
import gc
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.ros import timers


def observer() -> None:
    _run("observer_node", ["contact_observer"], _linked_nodes)


def estimator() -> None:
    _run("estimator_node", ["contact_estimator"], _linked_nodes)


def combined() -> None:
    _run("combined_node", ["contact_observer", "contact_estimator"], _linked_nodes)


def sim_arm() -> None:
    _run("sim_arm_node", ["sim_arm"], _simulator, ("scenario", "joint_rate", "worn", "await_contacts"))


def rviz() -> None:
    parser = _parser("rviz_node")
    parser.add_argument("--fixed-frame", default="", help="by default the URDF's root link")
    parser.add_argument("--likely-frame", default="", help="the fixed frame if no URDF comes in time")
    with _plain_exit():
        options, ros_arguments = _parse(parser)
        parameters = _parameters(options, _namespace("rviz", ros_arguments))
        from contact_flow_filter.ros.view import rviz_command

        with ros_session([parser.prog, *ros_arguments]) as executor:
            command = rviz_command(executor, parameters, options.fixed_frame, options.likely_frame)
        os.execv(command[0], [*command, *ros_arguments])


@contextmanager
def ros_session(arguments: list[str]) -> Iterator[Any]:
    """Start rclpy, and yield an executor. Signals are left to Python."""
    try:
        import rclpy
        from rclpy.exceptions import InvalidTopicNameException
        from rclpy.experimental import EventsExecutor
        from rclpy.signals import SignalHandlerOptions
    except ImportError as error:
        raise ContactFlowError(
            f"This needs ROS 2 Jazzy or newer, with rclpy 7.1.4 or newer ({error}). "
            "Source its setup.bash, upgrade ros-jazzy-rclpy, or install the 'ros' extra."
        ) from error
    # ROS would open a file in ~/.ros/log, and refuse to start if it cannot. The same lines go to the console,
    # to /rosout and to launch's own log, so the file is left to those who name a place for it.
    wanted = os.environ.get("ROS_LOG_DIR") or os.environ.get("ROS_HOME")
    quiet = [] if wanted else ["--ros-args", "--disable-external-lib-logs", "--"]
    try:
        rclpy.init(args=[*quiet, *arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise ContactFlowError(
            f"ROS cannot start: {error}. Check that ROS_LOG_DIR or ROS_HOME can be written."
            if "logging" in str(error)
            else f"ROS refused its arguments: {error}. --params FILE is more lenient."
        ) from error
    try:
        yield EventsExecutor()  # a fifth of the default executor's cost for each message
    except InvalidTopicNameException as error:
        raise ContactFlowError(f"{error}\nMend it in the parameters topics.*.") from error
    finally:
        rclpy.try_shutdown()


def _run(
    executable: str,
    node_names: Sequence[str],
    build: Callable[[Sequence[str], dict[str, Any]], Iterator[Any]],
    also: Collection[str] = (),
) -> None:
    with _plain_exit():
        options, ros_arguments = _parse(_parser(executable))
        namespaces = {_namespace(name, ros_arguments) for name in node_names}
        if len(namespaces) > 1:
            raise ContactFlowError(
                f"Both nodes need one namespace, but have {' and '.join(sorted(namespaces))}. "
                "Give -r __ns:=/name, with no node's name before it."
            )
        parameters = _parameters(options, namespaces.pop(), also)
        with ros_session([executable, *ros_arguments]) as executor, ExitStack() as built:
            built.callback(logging.shutdown)
            for node in build(node_names, parameters):
                built.callback(node.destroy_node)
                executor.add_node(node)
            _spin(executor)


def _linked_nodes(names: Sequence[str], parameters: dict[str, Any]) -> Iterator[Any]:
    """Each imports only what it runs."""
    from contact_flow_filter.ros.link import MemoryLink, TopicLink

    link = MemoryLink() if len(names) > 1 else TopicLink()
    if "contact_observer" in names:
        from contact_flow_filter.ros.observer_node import ObserverNode

        yield ObserverNode(parameters, link)
    if "contact_estimator" in names:
        from contact_flow_filter.ros.estimator_node import EstimatorNode

        yield EstimatorNode(parameters, link)


def _simulator(_: Sequence[str], parameters: dict[str, Any]) -> Iterator[Any]:
    from contact_flow_filter.ros.sim_arm_node import SimArmNode

    yield SimArmNode(parameters)


@contextmanager
def _plain_exit() -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        pass
    except ContactFlowError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(
            f"error: {sys.executable} has no '{error.name}'. "
            "Run 'make ros' in the package's folder, and build it again: see docs/install.md."
        )


def _parser(executable: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(executable, description="See docs/parameters.md for the parameters.")
    many: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--params", type=Path, metavar="FILE", **many)
    parser.add_argument("--preset", metavar="NAME")
    parser.add_argument("-p", "--param", metavar="NAME:=VALUE", **many)
    for_launch = "as {}, but ignored if it is another node's"
    parser.add_argument(
        "--shared-params", type=Path, metavar="FILE", help=for_launch.format("--params"), **many
    )
    parser.add_argument("--shared", metavar="NAME:=VALUE", help=for_launch.format("-p"), **many)
    return parser


def _parse(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, list[str]]:
    """Our options, and the arguments that are for ROS."""
    end = sys.argv.index("--ros-args") if "--ros-args" in sys.argv else len(sys.argv)
    return parser.parse_args(sys.argv[1:end]), sys.argv[end:]


def _namespace(node_name: str, ros_arguments: list[str]) -> str:
    """As in ROS, the first rule that is for this node decides."""
    rules = (re.fullmatch(rf"(?:{node_name}:)?__ns:=(.*)", argument) for argument in ros_arguments)
    return next((rule[1] for rule in rules if rule), "/")


def _parameters(options: argparse.Namespace, namespace: str, also: Collection[str] = ()) -> dict[str, Any]:
    from contact_flow_filter.parameters import concerns_us, own_parameters, read_parameters

    files = [file for file in options.shared_params if concerns_us(file, namespace)] + options.params
    shared = own_parameters({given.partition(":=")[0]: given for given in options.shared}, also)
    return read_parameters(files, [*shared.values(), *options.param], options.preset, namespace, also)


def _spin(executor: Any) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    gc.freeze()  # a full collection of all that was imported would hold up dozens of samples
    try:
        while not stop.is_set():
            timers.spin_once(executor)
    finally:
        executor.shutdown()
