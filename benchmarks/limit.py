"""How much there is to win on two contacts, and how much of it a sampler can: python -m benchmarks.limit

`together` is on a flawless arm with a base sensor, and `two` on worn arms with joint torques alone. The same
trials go through the filter with each source of proposals, and some of their moments through long MCMC.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import pair_posterior, worn
from benchmarks.common import Run, add_arm_option, hardware, load_arm, observe, phases, settings_with, table
from benchmarks.posterior import locate
from contact_flow_filter.filter.contact_filter import ContactFilter
from contact_flow_filter.filter.model import MODEL
from contact_flow_filter.filter.proposals import Proposals, Request
from contact_flow_filter.flow.geometry import GeometrySampler
from contact_flow_filter.flow.model import FlowSampler
from contact_flow_filter.flow.proposers import InlineProposer
from contact_flow_filter.flow.runtime import open_model
from contact_flow_filter.flow.sampler import Sampler
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of
from contact_flow_filter.robot.kinematics import body_poses, in_root
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import FlowSettings
from contact_flow_filter.simulation.scenarios import SCENARIOS, draw_faces
from contact_flow_filter.simulation.simulator import IDEAL, Installation
from contact_flow_filter.values import Array, Contact

_CASES = {"together": ("base+joints", 20), "two": ("joints", 2)}  # the sensors, and the trials on each arm
_SWEEPS = 4000
Found = dict[str, list[float]]
"""By method, the share of the contacts that it found in each trial."""


class Probe(InlineProposer):
    """Times its calls. If `told`, it also proposes the true contacts, which no sampler can better."""

    def __init__(self, arm: Arm, surface: Surface, samplers: tuple[Sampler, Sampler], told: bool) -> None:
        super().__init__(*samplers)
        self._arm, self._surface, self._told = arm, surface, told
        self.truth: list[Contact] = []
        self.times: list[float] = []

    def _propose(self, request: Request) -> Proposals | None:
        started = time.process_time()
        proposals = super()._propose(request)
        self.times.append(time.process_time() - started)
        if not (self._told and self.truth and proposals):
            return proposals
        faces, points = _on_surface(self._arm, self._surface, request.poses, self.truth)
        rotations = request.poses[self._surface.bodies[faces], :3, :3]
        forces = np.einsum("nij,ni->nj", rotations, [contact.force for contact in self.truth])
        rows = np.array([[0, len(faces) - 1]] if request.pairs else [[k, k] for k in range(len(faces))])
        true = faces[rows], points[rows], forces[rows] + 1e-3, np.zeros(len(rows))
        return Proposals(
            *(np.concatenate([own[:1], new, own[1:]]) for new, own in zip(true, proposals, strict=True))
        )


def _on_surface(arm: Arm, surface: Surface, poses: Array, truth: list[Contact]) -> tuple[Array, Array]:
    bodies = np.array([arm.links[contact.link][0] for contact in truth])
    return locate(arm, surface, poses, np.array([contact.position for contact in truth]), bodies)


def probes(arm: Arm, surface: Surface, options: argparse.Namespace) -> dict[str, Probe]:
    rng, settings = np.random.default_rng(options.seed), FlowSettings(model=options.model, provider="cpu")
    geometry = Sampler(GeometrySampler(surface, rng), surface, options.geometry_samples)
    found = {"geometry": Probe(arm, surface, (geometry, geometry), False)}
    if session := open_model(arm, settings):
        model = Sampler(FlowSampler(session, arm, surface, rng), surface, settings.samples)
        found["model"] = Probe(arm, surface, (model, geometry), False)
    if options.moments:
        found["geometry and the truth"] = Probe(arm, surface, (geometry, geometry), True)
    return found


def answers(urdf: Path, sensors: str, probe: Probe, run: Run, seed: int) -> Iterator[worn.Answer]:
    (arm, surface), settings, now = load_arm(urdf, sensors), settings_with(urdf, sensors), 0.0
    contact_filter = ContactFilter(
        arm, channels_of(arm, settings), surface, probe, settings.filter, seed, MODEL
    )
    for observation, probe.truth in run:
        now = observation.time if observation else now
        yield worn.Answer(now, probe.truth, contact_filter.step(observation) if observation else [])


def _share(arm: Arm, phase: list[worn.Answer]) -> float:
    return float(np.mean(np.array(worn.score(arm, phase, 2).get("cm", [np.inf])) <= worn.FOUND))


def _near(truth: list[Contact], places: Array) -> float:
    """The share of two contacts that are found by different ones of the places."""
    places = np.vstack([np.reshape(places, (-1, 3)), np.full((2, 3), np.inf)])
    first, second = (100 * np.linalg.norm(places - true.position, axis=1) <= worn.FOUND for true in truth)
    return float(np.max((1.0 * first[:, None] + second) * (1 - np.eye(len(places))))) / 2


def limits(arm: Arm, surface: Surface, run: Run, tick: int, ramp: float, rng: np.random.Generator) -> Found:
    """A chain that mixes badly is too good if it starts at the truth, and too poor if it starts anywhere."""
    truth = run[tick][1]
    seen = [(o, [contact.id for contact in own]) for o, own in run[: tick + 1] if o and own]
    starts = [next(o.time for o, ids in seen if contact.id in ids) for contact in truth]
    observations = [o for o, _ in seen if o.time >= starts[0]]
    evidence = pair_posterior.evidence_of(arm, observations, starts, ramp)
    poses, anywhere, found = (
        body_poses(*arm.chain, observations[-1].position),
        draw_faces(surface, 2, rng),
        {},
    )
    for name, start in (
        ("MCMC from anywhere", (anywhere, surface.centres[anywhere].astype(float))),
        ("MCMC from the truth", _on_surface(arm, surface, poses, truth)),
    ):
        faces, points = pair_posterior.sample(evidence, surface, *start, _SWEEPS, tick)
        places = in_root(poses, surface.bodies[faces], points)
        found[name] = [_near(truth, pair_posterior.best_guess(places, worn.FOUND / 100))]
    return found


def measure(scenario: str, options: argparse.Namespace) -> list[dict[str, str]]:
    sensors, batch = _CASES[scenario]
    (arm, surface), rng = load_arm(options.urdf, sensors), np.random.default_rng(options.seed)
    sources, always, moments = probes(arm, surface, options), defaultdict(list), defaultdict(list)
    for seed in range(options.seed, options.seed + -(-options.trials // batch)):
        installation = IDEAL if scenario == "together" else Installation.worn(seed)
        run = observe(options.urdf, SCENARIOS[scenario], batch, seed, True, installation, sensors)
        results = {name: list(answers(options.urdf, sensors, p, run, seed)) for name, p in sources.items()}
        for phase in (phase for phase in phases(run) if len(run[phase.start][1]) == 2):
            for name, result in results.items():
                always[name].append(_share(arm, result[phase.start : phase.stop]))
            if len(always["geometry"]) > options.moments:
                continue
            tick = int(rng.choice(_scored(results["geometry"], phase)))
            for name, result in results.items():
                found = result[tick].found if isinstance(result[tick].found, list) else []
                moments[name].append(_near(run[tick][1], np.array([contact.position for contact in found])))
            for name, shares in limits(arm, surface, run, tick, SCENARIOS[scenario].ramp, rng).items():
                moments[name] += shares
    return [
        {"Scenario": scenario, "Proposals": name}
        | ({"Call [ms]": f"{1000 * np.median(sources[name].times):.2f}"} if name in sources else {})
        | _cells("Found [%]", always, name)
        | _cells("At one moment of each [%]", moments, name)
        for name in always | moments
    ]


def _scored(result: list[worn.Answer], phase: range) -> list[int]:
    settled = result[phase.start].time + worn.SETTLING
    firm = [t for t in phase if min(contact.strength for contact in result[t].truth) >= worn.FAINT]
    return [tick for tick in firm if result[tick].time >= settled] or [phase[len(phase) // 2]]


def _cells(title: str, found: Found, name: str) -> dict[str, str]:
    """The share, and its lead over geometry in the same trials, each with its 95% interval."""
    if name not in found:
        return {}
    shares = 100 * np.array(found[name])
    cells = {title: shares, f"{title}, over geometry": shares - 100 * np.array(found["geometry"])}
    return {
        key: f"{v.mean():.1f} ± {1.96 * v.std() / len(v) ** 0.5:.1f}" for key, v in cells.items() if v.any()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument("--scenarios", nargs="+", choices=_CASES, default=list(_CASES))
    parser.add_argument("--model", default="auto")
    parser.add_argument("--geometry-samples", type=int, default=130, help="To take as long as the model.")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument(
        "--moments", type=int, default=80, help="Trials that get the posterior; 0 for no limits."
    )
    parser.add_argument("--seed", type=int, default=5000)
    options = parser.parse_args()
    rows = [row for scenario in options.scenarios for row in measure(scenario, options)]
    print(f"{table(rows)}\n\nSimulated; {hardware()}; seed {options.seed}")


if __name__ == "__main__":
    main()
