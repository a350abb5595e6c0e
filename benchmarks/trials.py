"""Running filters over simulated trials, and noting how each did in each phase."""

import gc
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks import posterior
from benchmarks.baselines import BASELINES, Tuning
from benchmarks.common import Run, load_arm, phases
from contact_flow_filter.flow.model import FlowSampler
from contact_flow_filter.flow.runtime import open_model
from contact_flow_filter.settings import FlowSettings, Settings
from contact_flow_filter.simulation.scenarios import SCENARIOS, Scenario
from contact_flow_filter.tracker import build_filter
from contact_flow_filter.values import Contact, Fault

SETTLING = 100  # [ms] after a contact comes or goes, which are not scored
FOUND = 2.25  # [cm]
MISSED = 999.0
_FAINT = 2.5  # [N] a settled push under this may go unreported, as the least force is 2 N
_BELIEF_AT = 600  # [ms] into a phase

EXPERIMENTS = {
    # One push throughout; a second is added at 1 s and removed at 2 s.
    "B": Scenario(pushes=((0.1, 2.7), (1.1, 2.1)), length=2.85, move=1.0),
    **{name: scenario for name, scenario in SCENARIOS.items() if scenario.pushes},
    "joints-only": replace(SCENARIOS["moving"], pushes=((0.5, 1.5),), length=2.0),
}
OURS = {
    "ours": {},
    # A call of the geometric sampler with this many samples takes as long as one of the model.
    "ours, no model": {"flow.model": "none", "flow.samples": 130},
}

Phase = dict[str, Any]
Targets = dict[int, tuple[posterior.Posterior, posterior.Posterior]]
"""By tick: the posterior given all the evidence, and given the last observation alone."""


def make_filter(method: str, urdf: Path, seed: int, most: int, tuning: Tuning | None) -> Any:
    """None if the method needs a flow model, and the arm has none."""
    arm, surface = load_arm(urdf)
    if method in OURS:
        return build_filter(
            arm, surface, Settings.from_parameters(OURS[method] | {"seed": seed}), live=False
        )[0]
    sampler = None
    if method in ("paper", "dual only"):
        if not (session := open_model(arm, FlowSettings(samples=50, provider="cpu"))):
            return None
        sampler, most = FlowSampler(session, arm, surface, np.random.default_rng(seed)), min(most, 2)
    return BASELINES[method](arm, surface, tuning or Tuning(), sampler, most, seed)


def posteriors(urdf: Path, run: Run) -> Targets:
    """One for each phase that a new contact starts, from the half second before `_BELIEF_AT`."""
    found, seen = {}, -1
    for phase in phases(run):
        truth = run[phase.start][1]
        if truth and truth[-1].id > seen and len(phase) > _BELIEF_AT:
            seen, tick = truth[-1].id, phase.start + _BELIEF_AT
            if observations := [run[t][0] for t in range(tick, phase.start + SETTLING, -20) if run[t][0]]:
                arm, surface = load_arm(urdf)
                onset, older = run[phase.start + 50][0], run[phase.start - 1][1]
                onset = posterior.without_older(arm, onset, older) if onset and older else None
                found[tick] = (
                    posterior.exhaustive(arm, surface, observations, run[tick][1], onset),
                    posterior.exhaustive(arm, surface, observations[:1], run[tick][1], None),
                )
    return found


def score(contact_filter: Any, urdf: Path, run: Run, targets: Targets) -> list[Phase]:
    gc.freeze()
    return [_score_phase(contact_filter, urdf, run, phase, targets) for phase in phases(run)]


def _score_phase(contact_filter: Any, urdf: Path, run: Run, phase: range, targets: Targets) -> Phase:
    right, ids, seconds, lists = [], set(), 0.0, defaultdict(list)
    for age, tick in enumerate(phase):
        observation, truth = run[tick]
        started = time.perf_counter()
        result = contact_filter.step(observation) if observation else []
        seconds += time.perf_counter() - started
        found = [] if isinstance(result, Fault) else result
        faint = sum(contact.force @ contact.force < _FAINT**2 for contact in truth) if age >= SETTLING else 0
        right.append(bool(len(truth) - faint <= len(found) <= len(truth)))
        if age < SETTLING or not truth or faint or (age % 20 and tick not in targets):
            continue
        ids.update(contact.id for contact in found)
        for key, value in _errors(truth, found):
            lists[key].append(round(float(value), 4))
        if found and age % 100 == 0:
            belief = contact_filter.belief()
            distances = np.linalg.norm(
                belief.positions[:, None] - [contact.position for contact in truth], axis=2
            )
            lists["nearest_cm"] += (100 * distances.min(axis=0)).round(4).tolist()
            if tick in targets:
                newest = min(found, key=lambda contact: np.linalg.norm(contact.position - truth[-1].position))
                particles = belief.positions[belief.ids == newest.id]
                (emd, _), (last, pls) = (
                    posterior.compare(*load_arm(urdf), target, particles) for target in targets[tick]
                )
                lists["emd_cm"], lists["last_emd_cm"], lists["pls"] = [emd], [last], [pls]
    count, before = len(run[phase.start][1]), len(run[phase.start - 1][1]) if phase.start else 0
    return {
        "count": count,
        "before": before,
        "success": right[-min(len(right), 50)],
        "delay": right.index(True) if any(right) else len(phase),
        "wrong_ms": right[SETTLING:].count(False),
        "ids": len(ids),
        "step_ms": 1000 * seconds / len(phase),
        **lists,
    }


def _errors(truth: list[Contact], found: list[Contact]) -> Iterator[tuple[str, float]]:
    """Under the best pairing. For the RMSEs, a contact that has no estimate of its own takes the nearest."""
    distances = np.reshape(
        [[np.linalg.norm(t.position - f.position) for f in found] for t in truth], (len(truth), -1)
    )
    pairing = dict(zip(*linear_sum_assignment(distances), strict=True))
    for i, true in enumerate(truth):
        j = pairing.get(i, distances[i].argmin() if found else None)
        if j is not None:
            force = np.linalg.norm(true.force - found[j].force)
            yield from (("point_cm", 100 * distances[i, j]), ("force_n", force))
        yield "paired_cm", 100 * distances[i, j] if i in pairing else MISSED
        yield "paired_n", force if i in pairing else MISSED
        yield "probability", found[j].probability if i in pairing else np.nan
