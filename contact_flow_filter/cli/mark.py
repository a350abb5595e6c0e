"""`mark`."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.analysis.spells import Blindness
from contact_flow_filter.analysis.touches import Touch, TouchLog
from contact_flow_filter.cli.session import session
from contact_flow_filter.errors import ContactFlowError, SettingsError
from contact_flow_filter.files import replacing
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.regions.definition import read_regions, region_from, regions_from
from contact_flow_filter.regions.patches import Patches
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.links import link_pose
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Array
from contact_flow_filter.yaml_file import parse_yaml

_HELD = 0.3  # [s] a shorter contact is no press
_AGREED = 0.03  # [m]
_PATIENCE = 60.0  # [s] to wait for a press


def run_mark(
    bag: Bag | None, settings: Settings, inputs: list[Path], file: Path, fields: dict[str, Any], presses: int
) -> None:
    draft = region_from(fields | {"link": "", "point": (0, 0, 0), "to": (1, 0, 0)}, "The new region")
    _extended(file, draft.name, draft.to_yaml())  # what can be refused is refused before anyone presses
    ends = ("its first end", "its other end") if draft.kind == "slider" else ("the spot",)
    with session(bag, settings, file, inputs) as (estimator, moments):
        if bag:
            touches = sorted(_presses(moments, np.inf), key=lambda touch: touch.start)
        else:
            touches, found = [], _presses(moments, _PATIENCE)
            for end, number in ((end, number) for end in ends for number in range(presses)):
                print(
                    f"Press {end} firmly for a second, then let go ({number + 1} of {presses}).", flush=True
                )
                touches += islice(found, 1)
    if len(touches) % len(ends):
        raise ContactFlowError(
            f"The bag has {len(touches)} presses. "
            "A slider needs as many at its first end as then at its other."
        )
    link, count = Counter(t.contact.link for t in touches).most_common(1)[0][0], len(touches) // len(ends)
    points = [_agreed(estimator.arm, link, touches[i : i + count]) for i in range(0, len(touches), count)]
    placed = {key: point.round(4).tolist() for key, point in zip(("point", "to"), points, strict=False)}
    region = region_from(fields | {"link": link} | placed, "The new region")
    Patches(estimator.arm, estimator.surface, [region])
    with replacing(file) as scratch:
        scratch.write_bytes(_extended(file, region.name, region.to_yaml()))
    print(f"Added to {file}:\n{region.to_yaml()}Use it with -p regions.file:={file}")


def _presses(moments: Iterator[Moment], patience: float) -> Iterator[Touch]:
    """At least one, or an error."""
    log, blindness, last = TouchLog(linger=0.3), Blindness(), None
    for moment in moments:
        blindness.add(moment)
        for touch in filter(_held, log.add(moment)):
            last = moment.time
            yield touch
        if moment.time - (last or blindness.start) > patience:
            break
    else:
        rest = list(filter(_held, log.finish()))
        yield from rest
        if rest or last is not None:
            return
    causes = [f"The estimator was blind: {cause.longest.fault.message}" for cause in blindness.worrying()]
    raise ContactFlowError(
        f"No press of at least {_HELD:g} s was felt. "
        f"{causes[0] if causes else 'Press harder, and for longer.'}"
    )


def _held(touch: Touch) -> bool:
    return touch.end - touch.start >= _HELD


def _agreed(arm: Arm, link: str, touches: list[Touch]) -> Array:
    """The point in `link` that most of the presses share."""
    found = []
    for touch in touches:
        assert touch.moment.position is not None
        pose = link_pose(arm, touch.moment.position, touch.moment.mount, link, touch.moment.fingers)
        found.append((touch.contact.position - pose[:3, 3]) @ pose[:3, :3])
    points = np.array(found)
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    near = apart[apart.sum(axis=1).argmin()] <= _AGREED
    if 2 * near.sum() <= len(points):
        links = ", ".join(dict.fromkeys(touch.contact.link for touch in touches))
        raise ContactFlowError(
            f"The presses were placed up to {100 * apart.max():.0f} cm apart, on {links}. "
            "Press one spot only. "
            "If you did, this arm cannot place it well: choose one nearer the hand, or another pose."
        )
    return np.array(np.median(points[near], axis=0))


def _extended(file: Path, name: str, line: str) -> bytes:
    """The file with one more line. Its comments and layout stay."""
    regions = read_regions(file) if file.exists() else []
    if any(region.name == name for region in regions):
        raise SettingsError(f"{file} has a region '{name}' already. Remove that, or choose another --name.")
    old = file.read_bytes() if file.exists() else b""
    new = old + b"\n" * (old[-1:] not in (b"", b"\n")) + line.encode()
    try:
        regions_from(parse_yaml(new, str(file), SettingsError), str(file))
    except SettingsError as error:
        raise SettingsError(
            f"Cannot add a region to {file}. It must be in UTF-8, "
            f"with each '-' at the start of a line. {error}"
        ) from error
    return new
