"""Which of a description's joints are the arm. docs/descriptions.md gives the rules."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

from contact_flow_filter.errors import RobotError
from contact_flow_filter.robot.tree import Joint, Tree

WHOLE_ARM = 6
"""Joints that make a whole arm; heads, torsos and fingers have fewer."""
_NUMBERED = re.compile(r"(?<!\d)(\d{1,9})(\D*)$")


def choose_chain(tree: Tree, wanted: Sequence[str] = (), published: Collection[str] = ()) -> list[Joint]:
    """From the arm's base on: the joints `wanted`, or else the chain that is `published` with efforts."""
    if wanted:
        return _named(tree, wanted)
    chains = _candidates(tree)
    heard = [chain for chain in chains if any(joint.name in published for joint in chain)]
    chains = [_trimmed(chain, published) for chain in heard] or chains
    if len(chains) > 1:
        raise RobotError(
            f"{tree.source} has {len(chains)} chains that may be the arm: {_listed(chains)}. "
            "Name the joints of one in the parameter 'joints', and run each arm in its own namespace."
        )
    return chains[0] if chains else []


def undecided_joints(tree: Tree) -> set[str]:
    """Empty if the description alone settles the chain; else the joints whose states will."""
    chains = _candidates(tree)
    if len(chains) == 1 and _trimmed(chains[0], ()) == chains[0]:
        return set()
    return {joint.name for chain in chains for joint in chain}


def _named(tree: Tree, wanted: Sequence[str]) -> list[Joint]:
    for last in (tree.joints[name] for name in wanted if name in tree.joints):
        chain = [joint for joint in tree.path(last.child) if joint.name in wanted and _is_free(joint)]
        if len(chain) == len(set(wanted)):
            return chain
    raise RobotError(
        f"The parameter 'joints' must name movable joints on one chain, but is {list(wanted)}. "
        f"The chains in {tree.source} are {_listed(_candidates(tree))}."
    )


def _candidates(tree: Tree) -> list[list[Joint]]:
    """The limbs that may be the arm, each without its mount and its gripper."""
    driving = {joint.driver for joint in tree.joints.values() if joint.driver != joint.name}
    next_to: dict[str, list[Joint]] = {"": []}  # the free joints that follow each, and the root
    carrier = {tree.root: ""}
    for joint in tree.descend(tree.root):
        carrier[joint.child] = carrier[joint.parent]
        if _is_free(joint):
            next_to[carrier[joint.parent]].append(joint)
            carrier[joint.child], next_to[joint.name] = joint.name, []
    limbs, starts = [], list(next_to[""])
    for start in starts:
        limb, branches = [], [start]
        while len(branches) == 1 and branches[0].name not in driving:
            limb.append(last := branches[0])
            branches = next_to[last.name]
            if len(numbered := [joint for joint in branches if _follows(last, joint)]) == 1:
                branches = numbered  # a camera on the elbow does not end the arm
        if len(limb) < WHOLE_ARM:  # a torso, or a telescope, may carry the arm; a hand carries none
            starts += next_to[(limb or [start])[-1].name]
        while limb and limb[-1].kind == "prismatic":  # a lone finger
            limb.pop()
        limbs.append(_unmounted(limb))
    whole = [limb for limb in limbs if len(limb) >= WHOLE_ARM]
    if not whole:  # neither the fingers of a short arm, nor a joint beside it
        longest = max(map(len, limbs), default=0)
        return [limb for limb in limbs if len(limb) == longest > 0]
    return whole


def _unmounted(limb: list[Joint]) -> list[Joint]:
    """A whole arm starts at its joint number one, or else after the joints that slide."""
    for start in range(len(limb) - WHOLE_ARM + 1):
        run = limb[start : start + WHOLE_ARM]
        if _number(run[0])[1] in (0, 1) and all(_follows(*pair) for pair in pairwise(run)):
            limb = limb[start:]
            break
    while len(limb) > WHOLE_ARM and limb[0].kind == "prismatic":
        limb = limb[1:]
    return limb


def _trimmed(limb: list[Joint], published: Collection[str]) -> list[Joint]:
    """Without the unpublished joints at its ends. One of the arm's own stays, to be reported as missing."""

    def foreign(end: Joint, inner: Joint) -> bool:
        spare = len(limb) > WHOLE_ARM or end.kind == "prismatic"
        return spare and end.name not in published and _number(end)[0] != _number(inner)[0]

    while len(limb) > 2 and foreign(limb[0], limb[1]):
        limb = limb[1:]
    while len(limb) > 2 and foreign(limb[-1], limb[-2]):
        limb = limb[:-1]
    return limb


def _is_free(joint: Joint) -> bool:
    return joint.movable and joint.driver == joint.name


def _number(joint: Joint) -> tuple[str, int | None]:
    """A name without its last number, and that number."""
    match = _NUMBERED.search(joint.name)
    return (joint.name[: match.start()] + match[2], int(match[1])) if match else (joint.name, None)


def _follows(joint: Joint, other: Joint) -> bool:
    stem, number = _number(joint)
    return number is not None and _number(other) == (stem, number + 1)


def _listed(chains: Sequence[Sequence[Joint]]) -> str:
    return "; ".join(f"[{', '.join(joint.name for joint in chain[:30])}]" for chain in chains[:10]) or "none"
