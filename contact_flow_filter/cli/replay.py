"""`replay`."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Protocol

from contact_flow_filter.analysis.cautions import Cautions
from contact_flow_filter.analysis.moments import Moment, moment_of, on_timeline
from contact_flow_filter.analysis.spells import Blindness
from contact_flow_filter.cli.console import logger, progress
from contact_flow_filter.estimator import ContactEstimator
from contact_flow_filter.files import replacing, writing
from contact_flow_filter.observer.messages import Heard
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.recording.feed import feed, with_published_joints
from contact_flow_filter.recording.margins import margins
from contact_flow_filter.recording.table import SampleTable, TorqueTable, TouchTable
from contact_flow_filter.report.journal import Journal
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings


class Outputs(NamedTuple):
    csv: Path | None = None
    touches: Path | None = None
    torques: Path | None = None
    report: Path | None = None
    mcap: Path | None = None


class _Writer(Protocol):
    def add(self, moment: Moment) -> None: ...
    def finish(self) -> None: ...


def run_replay(bag: Bag, urdf: Urdf, settings: Settings, outputs: Outputs) -> None:
    settings = settings_for(bag, urdf, settings)
    with ExitStack() as replaced:
        scratch = Outputs(*(replaced.enter_context(replacing(path)) if path else None for path in outputs))
        estimator = ContactEstimator(urdf, settings, progress)
        journal, blindness, ids = Journal(estimator.arm, estimator.belief), Blindness(), set[int]()
        cautions = Cautions(lambda: estimator.notes)
        with ExitStack() as opened:
            writers: list[tuple[Path, _Writer]] = []
            for kind, path, file in zip(Outputs._fields, outputs, scratch, strict=True):
                if path and file:
                    opened.enter_context(writing(path))
                    writer = journal if kind == "report" else _open(kind, file, estimator, settings, opened)
                    writers.append((path, writer))
            for moment in replayed(bag, estimator):
                blindness.add(moment)
                cautions.look(moment.time)
                for contact in moment.contacts:
                    ids.add(contact.id)
                for path, writer in writers:
                    try:
                        writer.add(moment)
                    except OSError:
                        with writing(path):
                            raise
            for path, writer in writers:
                with writing(path):
                    writer.finish()
        if scratch.report:
            from contact_flow_filter.report.page import write_page

            with writing(str(outputs.report)):
                write_page(
                    journal, bag.path.resolve().name, scratch.report, "the start of the bag", cautions.lines
                )
    warn_of(blindness)
    for line in cautions.lines:
        logger.warning("%s", line)
    written = ", ".join(str(path) for path in outputs if path)
    print(f"{len(ids)} contacts in {blindness.end - blindness.start:.1f} s. Wrote {written}.")


def settings_for(bag: Bag, urdf: Urdf, settings: Settings) -> Settings:
    next(bag.messages(), None)  # a wrong bag or topic is reported before the arm is prepared
    return with_published_joints(settings, urdf, bag.messages())


def replayed(bag: Bag, estimator: ContactEstimator) -> Iterator[Moment]:
    """Timed from the start of the bag."""
    return on_timeline(estimated(estimator, bag.messages("Replaying", progress)), *margins(bag))


def estimated(estimator: ContactEstimator, messages: Iterable[Heard]) -> Iterator[Moment]:
    gc.freeze()  # else every full collection would go through all that was imported
    fed = feed(estimator, estimator.arm, estimator.settings, messages)
    return (moment_of(estimator, *answer) for answer in fed)


def warn_of(blindness: Blindness) -> None:
    length = blindness.end - blindness.start
    for cause in blindness.worrying():
        logger.warning("Blind for %.3f of %.1f s. %s", cause.seconds, length, cause.longest.fault.message)


def _open(
    kind: str, path: Path, estimator: ContactEstimator, settings: Settings, opened: ExitStack
) -> _Writer:
    if kind == "mcap":
        from contact_flow_filter.recording.output_bag import output_bag

        return opened.enter_context(output_bag(path, estimator, settings))
    file = opened.enter_context(path.open("w", newline="", encoding="utf-8"))
    if kind == "torques":
        return TorqueTable(file, estimator.joint_names, settings)
    return TouchTable(file) if kind == "touches" else SampleTable(file)
