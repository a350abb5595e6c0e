"""A run as one HTML file that needs no network."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from contact_flow_filter.palette import COLOURS
from contact_flow_filter.report.journal import Journal, Scene
from contact_flow_filter.report.shell import coarse_shell
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.values import Array, Fault

_PARTICLES_SHOWN = 40  # of each contact


def write_page(journal: Journal, title: str, path: Path) -> None:
    arm = journal.estimator.arm
    vertices, bodies, triangles = coarse_shell(arm)
    position = next((s.position for s in journal.scenes if s.position is not None), np.zeros(arm.joint_count))
    mount = next((s.mount for s in journal.scenes if s.mount is not None), np.eye(4))
    scenes = []
    for scene in journal.scenes:
        position = position if scene.position is None else scene.position
        mount = mount if scene.mount is None else scene.mount
        poses = mount @ body_poses(*arm.chain, position)
        scenes.append({"poses": _rounded(poses[:, :3].reshape(-1, 12), 3), **_scene(scene)})
    origins = np.reshape([scene["poses"] for scene in scenes], (-1, 4))[:, 3].reshape(-1, 3)
    centre = (origins.min(axis=0) + origins.max(axis=0)) / 2  # of the whole run, so the view does not jump
    run = {
        "title": title,
        "summary": f"{arm.name}, {journal.time:.1f} s, {len(journal.events)} contacts, "
        f"blind at {100 * journal.blind / max(journal.samples, 1):.1f}% of {journal.samples} samples",
        "colours": COLOURS,
        "shell": {"vertices": _rounded(vertices, 4), "bodies": bodies.tolist(),
                  "triangles": triangles.tolist()},
        "centre": _rounded(centre, 3), "radius": np.linalg.norm(origins - centre, axis=1).max() + 0.15,
        "scenes": scenes,
        "events": [
            {"id": number, "link": event.peak.link, "start": event.start, "end": event.end,
             "position": _rounded(event.peak.position, 4), "force": _rounded(event.peak.force, 2),
             "probability": event.peak.probability}
            for number, event in journal.events.items()
        ],
    }  # fmt: skip
    head, middle, tail = (files(__package__) / "page.html").read_text("utf-8").split("@insert@")
    data = json.dumps(run, separators=(",", ":")).replace("<", "\\u003c")  # names cannot end the script
    script = "".join((files(__package__) / name).read_text("utf-8") for name in ("view.js", "page.js"))
    path.write_text(f"{head}{data}{middle}{get_plotlyjs()};\n{script}{tail}", "utf-8")


def _scene(scene: Scene) -> dict[str, Any]:
    if isinstance(scene.result, Fault):
        return {"time": round(scene.time, 3), "fault": scene.result.message, "contacts": []}
    contacts = []
    for contact in scene.result:
        assert scene.belief is not None
        particles = scene.belief.positions[scene.belief.ids == contact.id]
        shown = particles[np.linspace(0, len(particles) - 1, _PARTICLES_SHOWN).astype(int)]
        contacts.append(
            {
                "id": contact.id,
                "link": contact.link,
                "position": _rounded(contact.position, 4),
                "force": _rounded(contact.force, 2),
                "particles": np.round(1000 * (shown - contact.position)).astype(int).tolist(),
            }
        )
    return {
        "time": round(scene.time, 3),
        "residual": _rounded(np.array(scene.residual), 2),
        "contacts": contacts,
    }


def _rounded(values: Array, digits: int) -> Any:
    return values.round(digits).tolist()
