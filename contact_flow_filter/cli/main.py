"""The commands and their options."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from contact_flow_filter.errors import ContactFlowError, SettingsError

if TYPE_CHECKING:
    from contact_flow_filter.recording.bag import Bag
    from contact_flow_filter.settings import Settings

app = typer.Typer(
    help="Contacts on a robot arm, from its joint torque sensors and a base force/torque sensor.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

BagPath = Annotated[Path, typer.Argument(metavar="BAG", help="A rosbag2 folder, or its .mcap or .db3 file.")]
UrdfPath = Annotated[Path | None, typer.Option("--urdf", metavar="FILE", help="The arm's URDF.")]
Files = Annotated[list[Path] | None, typer.Option("--params", metavar="FILE", help="A ROS parameter file.")]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="A driver's preset: fr3, panda, iiwa or gen3.")
]
Values = Annotated[
    list[str] | None, typer.Option("-p", "--param", metavar="NAME:=VALUE", help="One parameter.")
]
JointTopic = Annotated[str | None, typer.Option(metavar="TOPIC", help="[default: /joint_states]")]
WrenchTopic = Annotated[str | None, typer.Option(metavar="TOPIC", help="[default: /base_wrench]")]
Start = Annotated[float, typer.Option(metavar="SECONDS", help="From the start of the bag.")]
End = Annotated[float, typer.Option(metavar="SECONDS", help="From the start of the bag.", show_default=False)]


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the picture and the report.")] = Path(),
    urdf: UrdfPath = None,
    params: Files = None,
    values: Values = None,
) -> None:
    """Push a simulated arm and show what the estimator finds."""
    from contact_flow_filter.cli.demo import run_demo

    run_demo(_settings(urdf, None, params, values, needs_urdf=False), out)


@app.command()
def replay(
    bag: BagPath,
    urdf: UrdfPath = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="OUT", help="A row for each contact at each sample.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="A page with a 3D view and plots.")
    ] = None,
    preset: Preset = None,
    params: Files = None,
    values: Values = None,
    joint_topic: JointTopic = None,
    wrench_topic: WrenchTopic = None,
    start: Start = 0.0,
    end: End = math.inf,
) -> None:
    """Find the contacts in a bag."""
    if not (csv or report):
        raise SettingsError("Say where the result goes, with --csv OUT, --report OUT.html or both.")
    settings = _settings(urdf, preset, params, values, joint_topic, wrench_topic)
    _protect([csv, report], [bag, Path(settings.urdf), Path(settings.calibration), *(params or [])])
    from contact_flow_filter.cli.replay import run_replay

    run_replay(_bag(bag, settings, start, end), settings, csv, report)


@app.command()
def calibrate(
    bag: BagPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Use it with -p calibration:=FILE.")],
    urdf: UrdfPath = None,
    preset: Preset = None,
    params: Files = None,
    values: Values = None,
    joint_topic: JointTopic = None,
    wrench_topic: WrenchTopic = None,
    start: Start = 0.0,
    end: End = math.inf,
) -> None:
    """Fit the arm's model to a bag of contact-free motion."""
    settings = _settings(urdf, preset, params, values, joint_topic, wrench_topic)
    _protect([out], [bag, Path(settings.urdf), *(params or [])])
    from contact_flow_filter.cli.calibrate import run_calibrate

    run_calibrate(_bag(bag, settings, start, end), settings, out)


@app.command()
def check(
    bag: Annotated[
        Path | None, typer.Argument(metavar="[BAG]", help="Without one, listen to the topics.")
    ] = None,
    urdf: UrdfPath = None,
    seconds: Annotated[float, typer.Option(min=1, max=600, help="How long to listen to the topics.")] = 5.0,
    preset: Preset = None,
    params: Files = None,
    values: Values = None,
    joint_topic: JointTopic = None,
    wrench_topic: WrenchTopic = None,
    start: Start = 0.0,
    end: End = math.inf,
) -> None:
    """Check a set-up while nothing touches the arm; exit 1 on a fault."""
    from contact_flow_filter.cli.check import run_check

    settings = _settings(urdf, preset, params, values, joint_topic, wrench_topic, needs_urdf=bag is not None)
    raise typer.Exit(
        0 if run_check(_bag(bag, settings, start, end) if bag else None, settings, seconds) else 1
    )


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the model and its checkpoint.")],
    urdf: UrdfPath = None,
    minutes: Annotated[
        float, typer.Option(min=0.02, max=1e5, help="The budget, over all runs in DIR.")
    ] = 55.0,
    size: Annotated[str, typer.Option(help="tiny, small, medium or large.")] = "small",
    threads: Annotated[int | None, typer.Option(min=1, help="[default: one for each core]")] = None,
    notes: Annotated[str, typer.Option(help="Kept in the model, such as where the URDF is from.")] = "",
    params: Files = None,
    values: Values = None,
) -> None:
    """Train a flow model for an arm. Run it again to carry on."""
    settings = _settings(urdf, None, params, values)
    from contact_flow_filter.cli.train import run_train

    run_train(settings, out, minutes, size, threads, notes)


def _settings(
    urdf: Path | None,
    preset: str | None,
    params: list[Path] | None,
    values: list[str] | None,
    joint_topic: str | None = None,
    wrench_topic: str | None = None,
    needs_urdf: bool = True,
) -> "Settings":
    from contact_flow_filter.parameters import read_parameters
    from contact_flow_filter.settings import Settings

    options = {"urdf": urdf, "topics.joint_states": joint_topic, "topics.base_wrench": wrench_topic}
    given = {name: str(value) for name, value in options.items() if value}
    settings = Settings.from_parameters(read_parameters(params or [], values or [], preset) | given)
    if needs_urdf and not settings.urdf:
        raise SettingsError("Name the arm's URDF with --urdf FILE.")
    return settings


def _bag(path: Path, settings: "Settings", start: float, end: float) -> "Bag":
    from contact_flow_filter.recording.bag import Bag

    joint_topic, wrench_topic = (
        "/" + t.lstrip("/") for t in (settings.topics.joint_states, settings.topics.base_wrench)
    )
    others = settings.topics.other_joint_states
    return Bag(path, joint_topic, wrench_topic if settings.use_base_wrench else None, start, end, others)


def _protect(outputs: list[Path | None], inputs: list[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken or path.suffix in (".mcap", ".db3") or path.name == "metadata.yaml":
            raise SettingsError(
                f"Writing {path} would overwrite an input or another output. Choose another name."
            )
        taken.add(path.resolve())


def main() -> None:
    try:
        app(prog_name="contact-flow-filter")
    except (ContactFlowError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
