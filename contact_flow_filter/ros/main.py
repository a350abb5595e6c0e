"""The executables. Besides `--ros-args`, each takes `--params FILE`, `--preset NAME` and `-p name:=value`."""

import argparse
import gc
import importlib
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from contact_flow_filter.errors import ContactFlowError


def observer() -> None:
    _run("observer_node", "ObserverNode", "contact_observer")


def estimator() -> None:
    _run("estimator_node", "EstimatorNode", "contact_estimator")


def sim_arm() -> None:
    _run("sim_arm_node", "SimArmNode", "sim_arm", ("scenario", "joint_rate", "worn", "await_contacts"))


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


def _run(executable: str, class_name: str, node_name: str, also: Collection[str] = ()) -> None:
    with _plain_exit():
        options, ros_arguments = _parse(_parser(executable))
        parameters = _parameters(options, _namespace(node_name, ros_arguments), also)
        with ros_session([executable, *ros_arguments]) as executor:
            node = getattr(importlib.import_module(f"{__package__}.{executable}"), class_name)(parameters)
            _spin(node, executor)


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


def _spin(node: Any, executor: Any) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    executor.add_node(node)
    gc.freeze()  # a full collection of all that was imported would hold up dozens of samples
    try:
        while not stop.is_set():
            executor.spin_once(timeout_sec=0.1)
    finally:
        executor.shutdown()
        node.destroy_node()
        logging.shutdown()
