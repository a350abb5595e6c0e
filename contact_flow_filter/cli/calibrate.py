"""`calibrate`."""

from itertools import compress
from pathlib import Path

from contact_flow_filter.cli.console import logger, progress
from contact_flow_filter.cli.sensitivity import surveyed
from contact_flow_filter.errors import RobotError
from contact_flow_filter.files import replacing
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.recording.calibrate import calibrate, learn_from
from contact_flow_filter.recording.feed import with_published_joints
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import measured_channels
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings


def run_calibrate(bag: Bag, urdf: Urdf, settings: Settings, out: Path, picture: Path | None = None) -> None:
    arm = Arm.of(urdf, with_published_joints(settings, urdf, bag.messages()))
    with replacing(out) as scratch:
        run = learn_from(arm, settings, bag.messages("Calibrating", progress))
        fit = calibrate(arm, settings, run)
        names = _wrench("base") + [f"{name} [N·m]" for name in arm.joint_names]
        names += _wrench("wrist") * (arm.wrist_pose is not None)
        rows = list(zip(names, fit.before.round(3).tolist(), fit.after.round(3).tolist(), strict=True))
        rows = list(compress(rows, measured_channels(arm, settings)))
        report = {
            "held_out_rms_before": [row[1] for row in rows],
            "held_out_rms_after": [row[2] for row in rows],
            "smallest_force": round(fit.smallest_force, 2),
            "warnings": fit.warnings,
        }
        scratch.write_text(fit.calibration.to_yaml(arm, settings, report), "utf-8")
    print(f"{'RMS residual on held-out data':32}{'before':>8}{'after':>8}")
    for name, before, after in rows:
        print(f"{name:32}{before:8.3f}{after:8.3f}")
    try:
        learnt = [(record.position, record.sensitivity) for record in run.records[len(run.records) // 2 :]]
        print("", *surveyed(arm, settings, learnt, picture).lines(), "", sep="\n")
    except RobotError as error:  # a calibration needs no meshes
        logger.warning("The smallest force that is felt cannot be given. %s", error)
    print(f"Wrote {out}. Use it with -p calibration:={out}")
    for warning in fit.warnings:
        logger.warning(warning)


def _wrench(sensor: str) -> list[str]:
    return [
        f"{sensor} {kind} {axis} [{unit}]"
        for kind, unit in (("force", "N"), ("moment", "N·m"))
        for axis in "xyz"
    ]
