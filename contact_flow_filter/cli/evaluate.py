"""`evaluate`."""

import csv
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from contact_flow_filter.analysis.evaluation import Cue, Evaluation, Press
from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.analysis.spells import Blindness
from contact_flow_filter.cli.replay import warn_of
from contact_flow_filter.cli.session import session
from contact_flow_filter.errors import SettingsError
from contact_flow_filter.files import replacing
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.recording.cues import read_cues
from contact_flow_filter.recording.table import as_text
from contact_flow_filter.regions.definition import read_regions
from contact_flow_filter.regions.panel import Panel
from contact_flow_filter.settings import Settings

_SCORED = 2.0  # [s] of each guided press, and of the rest before it


class Trial(NamedTuple):
    spots: Path
    cues: Path | None
    weight: float | None
    presses: int
    slack: float
    untouched: float


def run_evaluate(
    bag: Bag | None, settings: Settings, inputs: list[Path], trial: Trial, out: Path | None
) -> None:
    if not math.isfinite(trial.slack + trial.untouched + (trial.weight or 0.0)):
        raise SettingsError("--slack, --untouched and --weight must be numbers.")
    regions = read_regions(trial.spots)
    spots = {region.name: region for region in regions if region.point and not region.to}
    if not spots:
        raise SettingsError(f"{trial.spots} has no spot. List regions that each have one 'point'.")
    cues = read_cues(trial.cues, spots, trial.slack) if trial.cues else []
    if bag:
        cues = _within(cues, bag, trial.slack)
    inputs = [*inputs, trial.spots, *([trial.cues] if trial.cues else [])]
    with (
        session(bag, settings, out, inputs) as (estimator, moments),
        replacing(out) if out else nullcontext() as scratch,
    ):
        Panel(estimator.arm, estimator.surface, regions)  # refuses spots that are not on this arm
        if not bag:
            first = next(moments)
            cues = _schedule(first.time, list(spots), trial)
            moments = _guided(chain([first], moments), cues, trial)
        force = None if trial.weight is None else trial.weight * np.array(settings.gravity)
        evaluation, blindness = Evaluation(estimator.arm, spots, cues, trial.slack, force), Blindness()
        for moment in moments:
            evaluation.add(moment)
            blindness.add(moment)
        print(*_findings(evaluation, blindness), sep="\n")
        if scratch:
            _write(evaluation.presses, scratch)
    warn_of(blindness)


def _within(cues: list[Cue], bag: Bag, slack: float) -> list[Cue]:
    first, last = bag.window()
    end = bag.start + (last - first) / 1e9
    inside = [cue for cue in cues if cue.end > bag.start and (cue.start < bag.end or end < bag.end - 1e-6)]
    for cue in inside:
        if cue.start + slack < bag.start or cue.end - slack > end:
            raise SettingsError(
                f"The press from {cue.start:g} to {cue.end:g} s is not within {bag.start:g} to "
                f"{end:.1f} s, which "
                "is what is read. Count cues from the start of the bag, "
                "and put --start and --end between them."
            )
    return inside


def _schedule(now: float, spots: list[str], trial: Trial) -> list[Cue]:
    half = _SCORED + 2 * trial.slack
    return [
        Cue(now + (2 * i + 1) * half, now + (2 * i + 2) * half, spot)
        for i, spot in enumerate(spots * trial.presses)
    ]


def _guided(moments: Iterator[Moment], cues: list[Cue], trial: Trial) -> Iterator[Moment]:
    """Tell the user what to do as the moments pass, and end after the last step."""
    do, undo = ("HANG the weight on", "TAKE it off.") if trial.weight else ("PRESS", "LET GO.")
    prompts = [(-math.inf, f"First: {cues[0].spot}.")]
    for i, cue in enumerate(cues, 1):
        then = (
            f"Next: {cues[i].spot}." if i < len(cues) else f"Leave the arm alone for {trial.untouched:g} s."
        )
        prompts += [(cue.start, f"{do} {cue.spot} ({i} of {len(cues)})."), (cue.end, f"{undo} {then}")]
    for moment in moments:
        while prompts and moment.time >= prompts[0][0]:
            print(prompts.pop(0)[1], flush=True)
        yield moment
        if moment.time >= cues[-1].end + trial.slack + trial.untouched:
            return


def _findings(evaluation: Evaluation, blindness: Blindness) -> Iterator[str]:
    presses = evaluation.presses
    if presses:
        names = dict.fromkeys(press.cue.spot for press in presses)
        width = max(map(len, [*names, "spot"])) + 2
        heads = "felt", "missed", "blind", "error [cm]", "worst [cm]", "force [N]", "error [N]"
        yield f"\n{'spot':{width}}" + "".join(f"{head:>12}" for head in heads)
        for name in names:
            yield f"{name:{width}}" + _row([press for press in presses if press.cue.spot == name])
        yield f"{'all':{width}}" + _row(presses)
        felt = sum(press.outcome == "felt" for press in presses)
        low, high = binomtest(felt, len(presses)).proportion_ci()
        yield f"\nFelt {felt} of {len(presses)} presses: {low:.0%} to {high:.0%}, with 95% confidence."
        if seconds := sum(press.felt for press in presses):
            crowded = sum(press.crowded for press in presses) / seconds
            yield f"A press was taken for more than one contact {crowded:.1%} of the time."
    yield (
        f"Phantoms: {len(evaluation.phantoms)}, "
        f"for {evaluation.haunted:.2f} s of {evaluation.untouched:.1f} s "
        "untouched."
        if evaluation.untouched
        else "Phantoms: unknown. The estimator never saw the arm untouched."
    )
    yield f"Blind for {blindness.seconds:.2f} s of {blindness.end - blindness.start:.1f} s."


def _row(presses: Sequence[Press]) -> str:
    outcomes = [press.outcome for press in presses]
    felt = np.array([press.medians for press in presses if press.outcome == "felt"] or [np.full(3, math.nan)])
    off, force, wrong = np.median(felt, axis=0)
    cells = [str(outcomes.count(outcome)) for outcome in ("felt", "missed", "blind")]
    cells += [_number(value) or "-" for value in (100 * off, 100 * felt[:, 0].max(), force, wrong)]
    return "".join(f"{cell:>12}" for cell in cells)


def _write(presses: Sequence[Press], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        write = csv.writer(file, lineterminator="\n").writerow
        write([*Cue._fields, "outcome", "link", "point_error", "force", "force_error"])
        for press in presses:
            start, end, spot = press.cue
            link = as_text(press.links.most_common(1)[0][0]) if press.outcome == "felt" else ""
            numbers = [_number(value, 4) for value in press.medians]
            write([f"{start:.3f}", f"{end:.3f}", as_text(spot), press.outcome, link, *numbers])


def _number(value: float, digits: int = 2) -> str:
    return f"{value:.{digits}f}" if math.isfinite(value) else ""
