"""The commands and their options."""

import gc
import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from contact_flow_filter.cli.housekeeping import keep_house, library_folder, log_mujoco_warnings
from contact_flow_filter.errors import ContactFlowError, SettingsError
from contact_flow_filter.files import expanded, reference_urdf

app = typer.Typer(
    help="Contacts on a robot arm, from torque sensors in its joints, at its base or at its wrist.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _path(metavar: str, text: str, *names: str) -> Any:
    """Shells leave the `~` in `--csv=~/a.csv` as it is."""
    return typer.Option(*names, metavar=metavar, help=text, parser=expanded)


BagPath = Annotated[
    Path,
    typer.Argument(metavar="BAG", help="A bag's folder, or an .mcap, .db3 or .bag file.", parser=expanded),
]
BagOrLive = Annotated[
    Path | None, typer.Argument(metavar="[BAG]", help="Without one, listen to the topics.", parser=expanded)
]
UrdfPath = Annotated[Path | None, _path("FILE", "The arm's URDF.", "--urdf")]
UrdfOrRecorded = Annotated[
    Path | None, _path("FILE", "The arm's URDF.  [default: from robot_description]", "--urdf")
]
Files = Annotated[list[Path] | None, _path("FILE", "A ROS parameter file.", "--params")]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="A driver's preset: fr3, panda, iiwa, gen3, ur or xarm.")
]
Values = Annotated[
    list[str] | None, typer.Option("-p", "--param", metavar="NAME:=VALUE", help="One parameter.")
]
Namespace = Annotated[
    str | None, typer.Option(metavar="NAME", help="The arm's, for its topics and its part of --params.")
]
JointTopic = Annotated[str | None, typer.Option(metavar="TOPIC", help="[default: joint_states]")]
WrenchTopic = Annotated[str | None, typer.Option(metavar="TOPIC", help="[default: base_wrench]")]
WristTopic = Annotated[
    str | None, typer.Option(metavar="TOPIC", help="With wrist_sensor.link.  [default: wrist_wrench]")
]
Picture = Annotated[Path | None, _path("OUT.png", "The arm, coloured by the smallest force that is felt.")]
Start = Annotated[float, typer.Option(metavar="SECONDS", help="From the start of the bag.")]
End = Annotated[float, typer.Option(metavar="SECONDS", help="From the start of the bag.", show_default=False)]


@app.command()
def demo(
    out: Annotated[Path, _path("DIR", "For the picture and the report.")] = Path(),
    urdf: UrdfPath = None,
    params: Files = None,
    values: Values = None,
    namespace: Namespace = None,
) -> None:
    """Push a simulated arm and show what the estimator finds."""
    from contact_flow_filter.cli.inputs import settings_from, urdf_from
    from contact_flow_filter.cli.protection import files_of_arm, files_of_estimator, protect

    settings = settings_from(urdf, None, params, values, namespace)
    settings = settings.model_copy(update={"urdf": settings.urdf or str(reference_urdf())})
    protect(
        [out / f"contact-flow-filter-demo.{suffix}" for suffix in ("png", "html")],
        [*files_of_arm(urdf_from(settings), settings), *files_of_estimator(settings), *(params or [])],
    )
    with library_folder("MPLCONFIGDIR", "matplotlib"):
        from contact_flow_filter.cli.demo import run_demo

        log_mujoco_warnings()
        run_demo(settings, out)


@app.command()
def replay(
    bag: BagPath,
    urdf: UrdfOrRecorded = None,
    csv: Annotated[Path | None, _path("OUT", "A row for each contact at each sample.")] = None,
    touches: Annotated[Path | None, _path("OUT", "A CSV with one row for each contact.")] = None,
    torques: Annotated[Path | None, _path("OUT", "A CSV of the external torques and wrenches.")] = None,
    report: Annotated[Path | None, _path("OUT.html", "A page with a 3D view and plots.")] = None,
    mcap: Annotated[Path | None, _path("OUT.mcap", "The nodes' topics, for Foxglove or PlotJuggler.")] = None,
    preset: Preset = None,
    params: Files = None,
    values: Values = None,
    namespace: Namespace = None,
    joint_topic: JointTopic = None,
    wrench_topic: WrenchTopic = None,
    wrist_topic: WristTopic = None,
    start: Start = 0.0,
    end: End = math.inf,
) -> None:
    """Find the contacts in a bag."""
    if not (csv or touches or torques or report or mcap):
        raise SettingsError(
            "Say where the result goes, with any of --csv OUT, --touches OUT, --torques OUT, "
            "--report OUT.html and --mcap OUT.mcap."
        )
    gc.set_threshold(50_000)  # imports and batches of messages make many objects, but next to no cycles
    from contact_flow_filter.cli.inputs import bag_from, settings_from, urdf_from
    from contact_flow_filter.cli.protection import files_of_arm, files_of_estimator, protect

    settings = settings_from(urdf, preset, params, values, namespace, joint_topic, wrench_topic, wrist_topic)
    recording = bag_from(bag, settings, start, end)
    description = urdf_from(settings, recording)
    inputs = [*files_of_arm(description, settings), *files_of_estimator(settings), *(params or [])]
    protect([csv, touches, torques, report], inputs, bag, mcap)
    from contact_flow_filter.cli.replay import Outputs, run_replay

    run_replay(recording, description, settings, Outputs(csv, touches, torques, report, mcap))


@app.command()
def calibrate(
    bag: BagPath,
    out: Annotated[Path, _path("FILE", "Use it with -p calibration:=FILE.")],
    picture: Picture = None,
    urdf: UrdfOrRecorded = None,
    preset: Preset = None,
    params: Files = None,
    values: Values = None,
    namespace: Namespace = None,
    joint_topic: JointTopic = None,
    wrench_topic: WrenchTopic = None,
    wrist_topic: WristTopic = None,
    start: Start = 0.0,
    end: End = math.inf,
) -> None:
    """Fit the arm's model to a bag of contact-free motion."""
    from contact_flow_filter.cli.inputs import bag_from, settings_from, urdf_from
    from contact_flow_filter.cli.protection import files_of_arm, files_of_estimator, protect

    settings = settings_from(urdf, preset, params, values, namespace, joint_topic, wrench_topic, wrist_topic)
    recording = bag_from(bag, settings, start, end)
    description = urdf_from(settings, recording)
    # The calibration that the settings name is not read, and may be renewed.
    models = files_of_estimator(settings.model_copy(update={"calibration": ""}))
    protect([out, picture], [*files_of_arm(description, settings), *models, *(params or [])], bag)
    from contact_flow_filter.cli.calibrate import run_calibrate

    run_calibrate(recording, description, settings, out, picture)


@app.command()
def check(
    bag: BagOrLive = None,
    urdf: UrdfOrRecorded = None,
    seconds: Annotated[float, typer.Option(min=1, max=600, help="How long to listen to the topics.")] = 5.0,
    picture: Picture = None,
    preset: Preset = None,
    params: Files = None,
    values: Values = None,
    namespace: Namespace = None,
    joint_topic: JointTopic = None,
    wrench_topic: WrenchTopic = None,
    wrist_topic: WristTopic = None,
    start: Start = 0.0,
    end: End = math.inf,
) -> None:
    """Check a set-up while nothing touches the arm; exit 1 on a fault."""
    from contact_flow_filter.cli.check import run_check
    from contact_flow_filter.cli.inputs import bag_from, settings_from

    settings = settings_from(urdf, preset, params, values, namespace, joint_topic, wrench_topic, wrist_topic)
    recording = bag_from(bag, settings, start, end) if bag else None
    raise typer.Exit(0 if run_check(recording, settings, seconds, picture, params or []) else 1)


@app.command()
def mark(
    regions: Annotated[Path, _path("FILE", "The regions file to add to. It is made if need be.")],
    name: Annotated[str, typer.Option(help="Of the new region.")],
    bag: BagOrLive = None,
    kind: Annotated[str, typer.Option(help="button, slider or zone.")] = "button",
    radius: Annotated[float, typer.Option(metavar="METRES")] = 0.04,
    threshold: Annotated[float, typer.Option(metavar="NEWTONS")] = 5.0,
    presses: Annotated[int, typer.Option(min=1, max=20, help="Of each point, when listening.")] = 3,
    urdf: UrdfOrRecorded = None,
    preset: Preset = None,
    params: Files = None,
    values: Values = None,
    namespace: Namespace = None,
    joint_topic: JointTopic = None,
    wrench_topic: WrenchTopic = None,
    wrist_topic: WristTopic = None,
    start: Start = 0.0,
    end: End = math.inf,
) -> None:
    """Define a button, a slider or a zone by touching the spot."""
    from contact_flow_filter.cli.inputs import bag_from, settings_from
    from contact_flow_filter.cli.mark import run_mark

    settings = settings_from(urdf, preset, params, values, namespace, joint_topic, wrench_topic, wrist_topic)
    fields = {"name": name, "kind": kind, "radius": radius, "threshold": threshold}
    recording = bag_from(bag, settings, start, end) if bag else None
    run_mark(recording, settings, params or [], regions, fields, presses)


@app.command()
def evaluate(
    spots: Annotated[Path, _path("FILE", "A regions file. Each region's point is a marked spot.")],
    bag: BagOrLive = None,
    cues: Annotated[
        Path | None, _path("FILE", "For a bag: a CSV of each press's start, end and spot.")
    ] = None,
    weight: Annotated[
        float | None, typer.Option(metavar="KG", min=0.01, max=100, help="It is hung on each spot.")
    ] = None,
    presses: Annotated[int, typer.Option(min=1, max=100, help="Of each spot, when listening.")] = 3,
    slack: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, max=30, help="Not scored, either side of a cue.")
    ] = 1.0,
    untouched: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, max=86400, help="To wait for phantoms, when listening.")
    ] = 30.0,
    out: Annotated[Path | None, _path("OUT", "A CSV with a row for each press.")] = None,
    urdf: UrdfOrRecorded = None,
    preset: Preset = None,
    params: Files = None,
    values: Values = None,
    namespace: Namespace = None,
    joint_topic: JointTopic = None,
    wrench_topic: WrenchTopic = None,
    wrist_topic: WristTopic = None,
    start: Start = 0.0,
    end: End = math.inf,
) -> None:
    """Measure detection, errors and phantoms on your own arm."""
    if bool(bag) != bool(cues):
        raise SettingsError(
            "Give a bag with --cues FILE, a CSV with the columns start, end and spot; or neither, "
            "to be guided."
        )
    from contact_flow_filter.cli.evaluate import Trial, run_evaluate
    from contact_flow_filter.cli.inputs import bag_from, settings_from

    settings = settings_from(urdf, preset, params, values, namespace, joint_topic, wrench_topic, wrist_topic)
    recording = bag_from(bag, settings, start, end) if bag else None
    run_evaluate(
        recording, settings, params or [], Trial(spots, cues, weight, presses, slack, untouched), out
    )


@app.command()
def train(
    out: Annotated[Path, _path("DIR", "For the model and its checkpoint.")],
    urdf: UrdfPath = None,
    minutes: Annotated[
        float, typer.Option(min=0.02, max=1e5, help="The budget, over all runs in DIR.")
    ] = 55.0,
    size: Annotated[str, typer.Option(help="tiny, small, medium or large.")] = "small",
    threads: Annotated[int | None, typer.Option(min=1, help="[default: one for each core]")] = None,
    notes: Annotated[str, typer.Option(help="Kept in the model, such as where the URDF is from.")] = "",
    params: Files = None,
    values: Values = None,
    namespace: Namespace = None,
) -> None:
    """Train a flow model for an arm. Run it again to carry on."""
    from contact_flow_filter.cli.inputs import settings_from, urdf_from
    from contact_flow_filter.cli.protection import files_of_arm, protect
    from contact_flow_filter.cli.train import CHECKPOINT, MODEL, run_train

    settings = settings_from(urdf, None, params, values, namespace)
    description = urdf_from(settings)
    protect([out / CHECKPOINT, out / MODEL], [*files_of_arm(description, settings), *(params or [])])
    with library_folder("TORCHINDUCTOR_CACHE_DIR"):
        run_train(description, settings, out, minutes, size, threads, notes)


def main() -> None:
    keep_house()
    try:
        app(prog_name="contact-flow-filter")
    except (ContactFlowError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
