"""A run as one HTML file that needs no network."""

import json
import math
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.palette import COLOURS
from contact_flow_filter.report import tables
from contact_flow_filter.report.curve import Curve
from contact_flow_filter.report.journal import Journal
from contact_flow_filter.report.shell import coarse_shell
from contact_flow_filter.robot.fingers import Fingers
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.values import Array, Contact

_SCRIPTS = ("camera.js", "view.js", "plots.js", "page.js")


def write_page(
    journal: Journal,
    title: str,
    path: Path,
    origin: str = "the start of the run",
    cautions: Sequence[str] = (),
) -> None:
    """`origin` is what the times are counted from. `cautions` are shown under the summary."""

    def source(name: str) -> str:
        return (files(__package__) / name).read_text("utf-8")

    data = json.dumps(_run(journal), separators=(",", ":"), allow_nan=False)
    page = Template(source("page.html")).substitute(
        title=escape(title),
        summary=tables.summary(journal, origin),
        alert=tables.alert(journal.blindness) + tables.cautions(cautions),
        contacts=tables.contacts(journal),
        spells=tables.spells(journal.blindness),
        run=data.replace("<", "\\u003c"),  # names cannot end the script
        plotly=get_plotlyjs(),
        script="".join(map(source, _SCRIPTS)),
    )
    path.write_text(page, "utf-8", errors="replace")


def _run(journal: Journal) -> dict[str, Any]:
    arm, blindness = journal.arm, journal.blindness
    vertices, bodies, triangles = coarse_shell(arm)
    knuckles = [knuckle.link for knuckle in Fingers(arm).knuckles]
    by_time = {moment.time: moment for moment in (*journal.scenes, *(t.moment for t in journal.touches))}
    scenes = [by_time[time] for time in sorted(by_time)]
    messages = {text: i for i, text in enumerate(dict.fromkeys(s.fault.message for s in blindness.spells))}
    return {
        "start": blindness.start,
        "end": blindness.end,
        "opening": _opening(journal),
        "colours": COLOURS,
        "arm": {
            "vertices": _rounded(np.column_stack([vertices, bodies]).ravel(), 4),
            "triangles": triangles.ravel().tolist(),
            "placements": [placement.T.ravel().tolist() for placement in arm.chain.placements],
            "twists": arm.chain.twists.tolist(),
            "knuckles": [arm.links[link][0] for link in knuckles],
            **_bounds(journal, scenes),
        },
        "scenes": [_scene(scene, knuckles) for scene in scenes],
        "touches": [
            {"id": t.contact.id, "start": round(t.start, 6), "end": round(t.end, 6),
             "time": round(t.moment.time, 6), "force": round(t.force, 2)}
            for t in journal.touches
        ],
        "messages": list(messages),
        "spells": [[round(s.start, 6), round(s.end, 6), messages[s.fault.message]] for s in blindness.spells],
        "causes": [[c.longest.start, c.longest.end, c.longest.fault.message] for c in blindness.causes],
        "forces": {number: _columns(curve) for number, curve in journal.forces.items()},
        "curves": {
            name: _columns(getattr(journal, name))
            for name in ("base_force", "torque", "unlisted_force", "unlisted_blindness")
        },
    }  # fmt: skip


def _opening(journal: Journal) -> dict[str, Any]:
    """The main cause if the run was mostly blind; else where most contacts are sure, or a quiet moment."""
    blindness = journal.blindness
    if blindness.count and (blindness.share(blindness.seconds) > 0.5 or not journal.scenes):
        spell = blindness.causes[0].longest
        return {"time": spell.start + spell.length / 2}
    if not journal.touches:
        return {"time": journal.scenes[0].time if journal.scenes else blindness.start}
    best = max(
        journal.touches,
        key=lambda t: (sum(c.probability > 0.5 for c in t.moment.contacts), t.force * (t.end - t.start)),
    )
    return {"time": round(best.moment.time, 6), "id": best.contact.id}


def _bounds(journal: Journal, scenes: list[Moment]) -> dict[str, Any]:
    """Of the whole run, so that the view does not jump."""
    arm, origins = journal.arm, []
    for scene in scenes[:: len(scenes) // 500 + 1]:
        assert scene.position is not None
        mount = np.eye(4) if scene.mount is None else scene.mount
        origins.append((mount @ body_poses(*arm.chain, scene.position))[1:, :3, 3])
    points = np.vstack(origins or [body_poses(*arm.chain, np.zeros(arm.joint_count))[1:, :3, 3]])
    first = next((scene.mount for scene in scenes if scene.mount is not None), np.eye(4))
    points = np.vstack([points, (first @ arm.base_pose)[:3, 3]])
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    return {
        "base": arm.base_pose.T.ravel().tolist(),
        "centre": _rounded(centre, 3),
        "radius": np.linalg.norm(points - centre, axis=1).max() + 0.2,
    }


def _scene(scene: Moment, knuckles: list[str]) -> dict[str, Any]:
    assert scene.position is not None
    return {
        "time": round(scene.time, 6),
        "joints": _rounded(scene.position, 4),
        "contacts": [_contact(contact, scene) for contact in scene.contacts],
        **({} if scene.mount is None else {"mount": _rounded(scene.mount.T.ravel(), 4)}),
        **(
            {"fingers": [_rounded(scene.fingers[link].T.ravel(), 4) for link in knuckles]}
            if scene.fingers
            else {}
        ),
    }


def _contact(contact: Contact, scene: Moment) -> dict[str, Any]:
    assert scene.belief is not None
    dots = scene.belief.positions[scene.belief.ids == contact.id] - contact.position
    return {
        "id": contact.id,
        "link": contact.link,
        "position": _rounded(contact.position, 4),
        "force": _rounded(contact.force, 2),
        "normal": _rounded(contact.normal, 2),
        "probability": round(contact.probability, 2),
        "dots": np.round(1000 * dots).astype(int).ravel().tolist(),
        **({"moment": _rounded(contact.moment, 3)} if contact.kind == "grasp" else {}),
    }


def _columns(curve: Curve) -> dict[str, list[float | None]]:
    points = curve.points()
    return {
        "x": [round(time, 4) for time, _ in points],
        "y": [round(value, 2) if math.isfinite(value) else None for _, value in points],
    }


def _rounded(values: Array, digits: int) -> Any:
    return np.nan_to_num(values).round(digits).tolist()
