"""The reference arm, described as owners describe theirs."""

import re
from functools import cache

import numpy as np
from support import errors_cm, missed, phantoms, run, samples_of, settled

from contact_flow_filter import reference_urdf
from contact_flow_filter.robot.urdf import Urdf, pose_from

CLEAN = reference_urdf().read_text()
JOINTS = tuple(f"joint_{number}" for number in range(1, 8))
XYZ, RPY = "1.5 -0.5 0.8", "0 0 2"
PLACE = pose_from(np.array(XYZ.split(), float), np.array(RPY.split(), float))
"""Of the base, in every description that moves it: they then share one surface."""


def read(text):
    return Urdf.from_text(text, "the description")


def adding(*parts, to=CLEAN):
    return to.replace("</robot>", "".join(parts) + "</robot>")


def link(name, box="", at="0 0 0", mass=0, shape="visual"):
    geometry = f'<{shape}><origin xyz="{at}"/><geometry><box size="{box}"/></geometry></{shape}>'
    inertia = '<inertia ixx="1" ixy="0" ixz="0" iyy="1" iyz="0" izz="1"/>'
    inertial = f'<inertial><origin xyz="{at}"/><mass value="{mass}"/>{inertia}</inertial>'
    return f'<link name="{name}">{geometry * bool(box)}{inertial * bool(mass)}</link>'


def joint(parent, child, kind="fixed", name="", xyz="0 0 0", rpy="0 0 0", axis="0 0 1", more=""):
    return (
        f'<joint name="{name or f"to_{child}"}" type="{kind}">'
        f'<parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>'
        f'<limit lower="-2" upper="2" effort="900" velocity="2"/>{more}</joint>'
    )


def second_arm(parent, xyz="0 1.5 0"):
    parts = CLEAN[CLEAN.index("<link ") : CLEAN.index("</robot>")]
    return re.sub(r'(name|link)="(link|joint|flange)', r'\1="other_\2', parts) + joint(
        parent, "other_link_0", xyz=xyz
    )


def carried(kind, axis="0 0 1", name="carrier"):
    """The arm on one joint, which puts its base at `PLACE` when at zero."""
    return adding(link("floor"), joint("floor", "link_0", kind, name, XYZ, RPY, axis))


WORK_CELL = adding(
    link("world"),
    link("wall", "6 0.1 3"),
    joint("world", "wall", xyz="0 2 1.5"),
    link("table", "2 1 0.8", "0 0 -0.4", 60),
    joint("world", "table", xyz=XYZ, rpy=RPY),
    joint("table", "link_0"),
)
TWO_ARMS = adding(link("world"), joint("world", "link_0"), second_arm("world"))


def clean_samples():
    """Free motion, then one push, then two."""
    return samples_of(trials=1)[:2750]


@cache
def clean_results(**parameters):
    return run(clean_samples(), **parameters)


def assert_like_clean(samples, results, margin, **parameters):
    """Never a contact too many nor none at all, and within `margin` [cm] of the clean arm's error."""
    assert (phantoms(samples, results), missed(samples, results)) == (0, 0)
    assert not any(isinstance(r, list) and len(r) > len(s.contacts) for s, r in settled(samples, results))
    clean = np.median(errors_cm(clean_samples(), clean_results(**parameters), 1))
    assert np.median(errors_cm(samples, results, 1)) < 1.2 * clean + margin
