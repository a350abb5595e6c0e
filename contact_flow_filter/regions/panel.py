"""From contacts to the states of buttons, sliders and zones."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.regions.definition import Region, read_regions, region_from, thresholds_from
from contact_flow_filter.regions.patches import Patches
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Shifts
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import RegionSettings
from contact_flow_filter.values import Array, Belief, Contact

DWELL = 0.15
"""[s] for which a push must stay on a button to press it, and stay away to release it."""
_JUDGING = 0.02  # [s] between looks at the belief
_HOLD = 0.6  # share of the threshold that keeps a button down
_LONGEST_STEP = 0.02  # [s] that one sample counts for, so that none presses a button after a blind spell


class Buttons(NamedTuple):
    """By the regions' names, in their order."""

    pressed: dict[str, bool]
    """A zone counts as pressed while the force in it reaches its threshold."""
    forces: dict[str, float]
    """The sum of the strengths of the contacts on each [N]."""
    sliders: dict[str, float]
    """Where each slider was last pressed: 0 at its `point`, 1 at its `to`. At first 0."""
    unexpected: list[Contact]
    """The contacts that are in no zone, or in one that is pressed."""


@dataclass
class _Key:
    evidence: float = 0.0
    """Rises while it is pushed and falls while it is not, from 0 to `DWELL`."""
    pressed: bool = False
    holder: int | None = None
    """The id of the contact that presses it."""
    along: float = 0.0


class Panel:
    def __init__(self, arm: Arm, surface: Surface, regions: Sequence[Region]) -> None:
        names = [region.name for region in regions]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise SettingsError(f"More than one region is named '{repeated[0]}'. Rename one.")
        self._patches = Patches(arm, surface, regions)
        self._defined, self.regions = tuple(regions), tuple(regions)
        """With the thresholds that hold now."""
        self._zones = [i for i, region in enumerate(regions) if region.kind == "zone"]
        self._keyed = [i for i, region in enumerate(regions) if region.kind != "zone"]
        self.reset()

    @classmethod
    def from_settings(cls, arm: Arm, surface: Surface, settings: RegionSettings) -> "Panel":
        panel = cls(arm, surface, read_regions(Path(settings.file)) if settings.file else [])
        panel.set_thresholds(thresholds_from(settings.thresholds))
        return panel

    def moved_to(self, arm: Arm, surface: Surface) -> None:
        """The same regions, thresholds and states, on an arm whose tool has changed."""
        self._patches = Patches(arm, surface, self._defined)

    def reset(self) -> None:
        self._keys = [_Key() for _ in self.regions]
        self._time, self._judged_at, self._idle = math.inf, math.inf, True
        self._likely: dict[int, int | None] = {}
        self.buttons = self._buttons([0.0] * len(self.regions), [])
        """As of the last `update`."""

    def set_thresholds(self, thresholds: Mapping[str, float]) -> None:
        """The regions that are not named get back the thresholds that they were defined with."""
        names = [region.name for region in self._defined]
        if unknown := [name for name in thresholds if name not in names]:
            raise SettingsError(
                f"There is no region '{unknown[0]}'. The regions are: {', '.join(names) or 'none'}."
            )
        self.regions = tuple(
            region_from(
                region.model_dump() | {"threshold": thresholds[region.name]}, f"Region '{region.name}'"
            )
            if region.name in thresholds
            else region
            for region in self._defined
        )

    def update(
        self,
        time: float,
        position: Array | None,
        mount: Array | None,
        contacts: Sequence[Contact],
        belief: Callable[[], Belief],
        fingers: Shifts | None = None,
    ) -> Buttons:
        """Call it for each sample but the blind ones. The joints' `position` is needed only with contacts."""
        step, self._time = min(max(time - self._time, 0.0), _LONGEST_STEP), time
        if self._idle and not contacts:
            return self.buttons
        if not self.regions:
            self._idle, self.buttons = not contacts, Buttons({}, {}, {}, list(contacts))
            return self.buttons
        forces, excuses = [0.0] * len(self.regions), [list[int]() for _ in contacts]
        pushes: dict[int, tuple[int, float]] = {}
        if contacts:
            assert position is not None
            poses = self._patches.poses(position, mount, fingers or {})
            distances, along = self._patches.locate(np.array([c.position for c in contacts]), poses)
            keys = self._keys_of(contacts, poses, belief)
            for k, (contact, zones, key) in enumerate(zip(contacts, excuses, keys, strict=True)):
                zones += self._patches.zones_of(contact, distances[k])
                if key is not None:
                    pushes.setdefault(key, (contact.id, float(along[k, key])))
                for i in zones if key is None else [*zones, key]:
                    forces[i] += contact.strength
        for i in self._zones:
            self._keys[i].pressed = forces[i] >= self.regions[i].threshold
        for i in self._keyed:
            self._advance(self._keys[i], step, forces[i] / self.regions[i].threshold, pushes.get(i))
        unexpected = [
            contact
            for contact, zones in zip(contacts, excuses, strict=True)
            if all(self._keys[i].pressed for i in zones)
        ]
        self._idle = not contacts and not any(key.evidence or key.pressed for key in self._keys)
        self.buttons = self._buttons(forces, unexpected)
        return self.buttons

    def _keys_of(
        self, contacts: Sequence[Contact], poses: Array, belief: Callable[[], Belief]
    ) -> list[int | None]:
        """A contact keeps the key that it has pressed, so an estimate that wanders presses no second one."""
        held = {self._keys[i].holder: i for i in self._keyed}
        free = [contact for contact in contacts if contact.id not in held]
        if self._keyed and free and not 0 <= self._time - self._judged_at < _JUDGING:
            (ids, samples), self._judged_at = belief(), self._time
            self._likely = {c.id: self._patches.key_of(c.force, samples[ids == c.id], poses) for c in free}
        return [held.get(c.id, self._likely.get(c.id)) if c.kind == "push" else None for c in contacts]

    @staticmethod
    def _advance(key: _Key, step: float, load: float, push: tuple[int, float] | None) -> None:
        """`load` is the force as a share of the threshold."""
        if push and load >= (_HOLD if key.pressed else 1.0):
            key.evidence = min(key.evidence + step, DWELL)
            if key.pressed or key.evidence == DWELL:
                key.pressed, (key.holder, key.along) = True, push
        else:
            key.evidence = max(key.evidence - step, 0.0)
            if not key.evidence:
                key.pressed, key.holder = False, None

    def _buttons(self, forces: list[float], unexpected: list[Contact]) -> Buttons:
        keys = list(zip(self.regions, self._keys, strict=True))
        return Buttons(
            {region.name: key.pressed for region, key in keys},
            {region.name: force for region, force in zip(self.regions, forces, strict=True)},
            {region.name: key.along for region, key in keys if region.kind == "slider"},
            unexpected,
        )
