"""`check`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from contact_flow_filter.cli.console import progress
from contact_flow_filter.cli.housekeeping import library_folder, unwinding
from contact_flow_filter.cli.inputs import urdf_from
from contact_flow_filter.cli.protection import files_of_arm, files_of_estimator, protect
from contact_flow_filter.cli.sensitivity import surveyed, tests_during
from contact_flow_filter.errors import ContactFlowError, RobotError
from contact_flow_filter.flow.runtime import open_model
from contact_flow_filter.observer.messages import Heard
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.recording.feed import with_published_joints
from contact_flow_filter.recording.inspection import Finding, inspect
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface import FACE_AREA
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.settings import Settings

_LONGEST = 30.0  # [s] of a bag


def run_check(
    bag: Bag | None,
    settings: Settings,
    seconds: float,
    picture: Path | None = None,
    inputs: Sequence[Path] = (),
) -> bool:
    """Print each finding, and return whether none is a fault."""
    faults = 0
    for finding in _findings(bag, settings, seconds, picture, inputs):
        print(f"{finding.level:7}{finding.subject:14}{finding.text}", flush=True)
        faults += finding.level == "FAULT"
    print(f"\nFaults: {faults or 'none'}.")
    return not faults


def _findings(
    bag: Bag | None, settings: Settings, seconds: float, picture: Path | None, inputs: Sequence[Path]
) -> Iterator[Finding]:
    messages, urdf, arm = [], None, None
    try:
        if bag:
            bag = replace(bag, end=min(bag.end, bag.start + _LONGEST))
            messages = list(bag.messages("Reading", progress))
            yield Finding(
                "ok", "topics", f"Read {len(messages)} messages, from at most {_LONGEST:.0f} s of the bag."
            )
        else:
            from contact_flow_filter.ros.listener import listen

            with unwinding(), library_folder("ROS_LOG_DIR"):
                messages, urdf = listen(settings, seconds)
            yield Finding("ok", "topics", f"Heard {len(messages)} messages in {seconds:g} s.")
    except ContactFlowError as error:
        yield Finding("FAULT", "topics", str(error))
    try:
        if urdf := urdf_from(settings, bag) if settings.urdf or (bag and messages) else urdf:
            arm = Arm.of(urdf, with_published_joints(settings, urdf, messages))
            yield Finding(
                "ok", "URDF", f"'{arm.name}', from {arm.root_link}, with {', '.join(arm.joint_names)}."
            )
    except ContactFlowError as error:
        yield Finding("FAULT", "URDF", str(error))
    if not (arm and urdf):
        return
    if picture:
        protect(
            [picture],
            [*files_of_arm(urdf, settings), *files_of_estimator(settings), *inputs],
            bag.path if bag else None,
        )
    for subject, step in (("meshes", _meshes), ("flow model", _flow_model)):
        try:
            yield Finding("ok", subject, step(arm, settings))
        except ContactFlowError as error:
            yield Finding("FAULT", subject, str(error))
    try:
        yield from inspect(arm, settings, messages) if messages else ()
    except ContactFlowError as error:
        yield Finding("FAULT", "model fit", str(error))
    yield _sensitivity(arm, settings, messages, picture)


def _sensitivity(arm: Arm, settings: Settings, messages: list[Heard], picture: Path | None) -> Finding:
    try:
        if not (tests := tests_during(arm, settings, messages)):
            return Finding("note", "sensitivity", "It is unknown, since the estimator stays blind.")
        lines = [
            *surveyed(arm, settings, tests, picture).lines(),
            *([f"Wrote {picture}."] if picture else []),
        ]
    except ContactFlowError as error:
        return Finding("FAULT" if picture else "note", "sensitivity", f"It cannot be given. {error}")
    return Finding("ok", "sensitivity", f"\n{'':21}".join(lines))


def _meshes(arm: Arm, settings: Settings) -> str:
    surface = load_surface(arm, progress)
    faces = len(surface.bodies)
    if arm.wrist_pose is not None and surface.starts[-2] == faces:
        raise RobotError(
            f"Nothing beyond the wrist sensor '{arm.last_link}' has a shape, so a contact there cannot "
            "be placed. Add the tool to the URDF, or set tool.shape."
        )
    return f"{faces} faces, about {faces * FACE_AREA:.2f} m², can be touched."


def _flow_model(arm: Arm, settings: Settings) -> str:
    session = open_model(arm, settings.flow)
    return (
        f"{session.path.name}, on {session.provider}." if session else "None; proposals come from geometry."
    )
