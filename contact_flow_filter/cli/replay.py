"""`replay`."""

import gc
import os
from contextlib import ExitStack
from pathlib import Path

from contact_flow_filter.cli.console import logger, progress
from contact_flow_filter.estimator import ContactEstimator
from contact_flow_filter.files import replacing, writing
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.recording.feed import feed, with_published_joints
from contact_flow_filter.recording.table import CsvWriter
from contact_flow_filter.report.journal import Journal
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings

_USUAL = {"zeroing": 0.99, "settling": 0.01}  # shares of the samples that call for no warning


def run_replay(bag: Bag, urdf: Urdf, settings: Settings, csv: Path | None, report: Path | None) -> None:
    next(bag.messages(), None)  # a wrong bag or topic is reported before the arm is prepared
    settings = with_published_joints(settings, urdf, bag.messages())
    with ExitStack() as outputs:
        table, page = (outputs.enter_context(replacing(path)) if path else None for path in (csv, report))
        estimator = ContactEstimator(urdf, settings, progress)
        journal = Journal(estimator)
        gc.freeze()  # else every full collection would go through all that was imported
        with writing(csv or os.devnull), open(table or os.devnull, "w", newline="", encoding="utf-8") as file:
            writer = CsvWriter(file)
            messages = bag.messages("Replaying", progress)
            others = estimator.add_other_joints if estimator.mount_joint_names else None
            for stamp, time, result in feed(
                estimator.joint_names, messages, estimator.add_wrench, estimator.add_joints, others
            ):
                writer.write(stamp, result)
                if page:
                    journal.add(time, result)
        if page:
            from contact_flow_filter.report.page import write_page

            write_page(journal, bag.path.resolve().name, page)
    for name, count in writer.blind.items():
        if count > writer.samples * _USUAL.get(name, 0.0):
            logger.warning("Blind at %d of %d samples. %s", count, writer.samples, writer.reasons[name])
    written = " and ".join(str(path) for path in (csv, report) if path)
    print(f"{len(writer.ids)} contacts in {writer.samples} samples. Wrote {written}.")
