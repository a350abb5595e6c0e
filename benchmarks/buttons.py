"""Six buttons on worn Pandas without a base sensor, uncalibrated: python -m benchmarks.buttons

Each press is of 10 N, for a second, within 1 cm of a button's centre and up to 27 degrees off its normal. All
figures are simulated. The limit is the exhaustive posterior's choice, if it is told that one of the six is
pressed, and when, but not how hard.
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.common import channels_in, hardware, load_arm, table, urdf_path
from benchmarks.worn import answers
from contact_flow_filter import ContactEstimator, Settings
from contact_flow_filter.filter.likelihood import whitened
from contact_flow_filter.regions.definition import Region
from contact_flow_filter.regions.panel import Panel
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.simulation.scenarios import FRICTION, SCENARIOS, Scenario
from contact_flow_filter.simulation.simulator import Installation, Sample, simulate
from contact_flow_filter.values import Observation

PRESS = Scenario(pushes=((0.5, 1.5),), length=2.0, ramp=0.1, forces=(10.0, 10.0))
READY = (0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785)  # Franka's, in which the arm waits
_DRAWS = 20_000  # of a point and a direction, for each button
_INDEPENDENT = 40  # samples of the sensors' noise in a press
# Each is the point of the skin nearest to these, 8 cm from its neighbour.
SPOTS = {
    "forearm 1": ("panda_link5", (0.0, 0.065, -0.22)),
    "forearm 2": ("panda_link5", (0.0, 0.095, -0.145)),
    "forearm 3": ("panda_link5", (0.0, 0.115, -0.067)),
    "forearm 4": ("panda_link5", (0.0, 0.13, 0.012)),
    "hand 1": ("panda_hand", (0.03, -0.04, 0.035)),
    "hand 2": ("panda_hand", (0.03, 0.04, 0.035)),
}


def spot_on(
    arm: Arm, surface: Surface, name: str, link: str, near: Iterable[float]
) -> tuple[Region, Surface]:
    """A button, and the skin within 1 cm of its centre: given that, the simulator pushes nowhere else."""
    body, pose = arm.links[link]
    faces = np.arange(*surface.starts[body : body + 2])
    points = (surface.centres[faces] - pose[:3, 3]) @ pose[:3, :3]
    centre = points[np.linalg.norm(points - list(near), axis=1).argmin()]
    faces = faces[np.linalg.norm(points - centre, axis=1) < 0.01]
    fields = {field: getattr(surface, field)[faces] for field in ("centres", "normals", "bodies", "links")}
    return Region(name=name, link=link, point=centre.tolist()), surface._replace(
        starts=np.zeros(2, int), **fields
    )


def presses(
    estimator: ContactEstimator, panel: Panel, samples: Iterable[Sample]
) -> Iterator[tuple[float, str]]:
    """When each button went down."""
    estimator.reset()
    panel.reset()
    for time, _, found, _ in answers(estimator, samples):
        if isinstance(found, list) and estimator.observation:
            before = panel.buttons.pressed
            now = panel.update(time, estimator.observation.position, None, found, estimator.belief).pressed
            if now is not before:
                yield from ((time, name) for name, down in now.items() if down and not before[name])


def likeliest(arm: Arm, skins: list[Surface], observations: list[Observation]) -> int:
    """The skin on which a steady push most likely acts. Points and directions go by sampling."""
    poses, rng = body_poses(*arm.chain, observations[-1].lagged_position), np.random.default_rng(0)
    residual = np.mean([o.residual for o in observations], axis=0)
    noise = np.mean([o.noise.model + o.noise.sensor / _INDEPENDENT for o in observations], axis=0)
    seen, evidences = whitened(channels_in(arm, observations[0]), poses, residual, noise), []
    for skin in skins:
        faces = rng.integers(len(skin.bodies), size=_DRAWS)
        normals = skin.normals[faces]
        across = np.cross(normals, rng.normal(size=(_DRAWS, 3)))
        slants = np.arctan(FRICTION) * np.sqrt(rng.random((_DRAWS, 1)))
        ways = np.sin(slants) * across / np.linalg.norm(across, axis=1)[:, None] - np.cos(slants) * normals
        effects = np.hstack([ways, np.cross(skin.centres[faces], ways)]) @ seen.maps[skin.bodies[0]]
        squares = np.sum(effects**2, axis=1)
        sizes = np.maximum(effects @ seen.residual / squares, 1.0)
        misfits = np.sum((sizes[:, None] * effects - seen.residual) ** 2, axis=1)
        # The size goes by Laplace's method, under a log-normal prior about 15 N.
        costs = (misfits + np.log(squares)) / 2 + np.log(sizes) + np.log(sizes / 15) ** 2
        evidences.append(np.logaddexp.reduce(-costs))
    return int(np.argmax(evidences))


def noting(
    estimator: ContactEstimator, samples: Iterable[Sample], notes: dict[int, list[Observation]]
) -> Iterator[Sample]:
    """Keeps what the observer makes of each press at its full force, by the press's id."""
    for sample in samples:
        yield sample
        if estimator.observation and sample.contacts and sample.contacts[0].strength > 0.99 * PRESS.forces[0]:
            notes.setdefault(sample.contacts[0].id, []).append(estimator.observation)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=6)
    parser.add_argument("--presses", type=int, default=3, help="Of each button on each arm, in each column.")
    parser.add_argument("--minutes", type=int, default=10, help="Of untouched work on each arm.")
    parser.add_argument("--first", type=int, default=100, help="The first arm's seed.")
    options = parser.parse_args()
    arm, surface = load_arm(urdf_path("panda"))
    spots = [spot_on(arm, surface, name, *spot) for name, spot in SPOTS.items()]
    estimator = ContactEstimator(urdf_path("panda"), Settings(use_base_wrench=False))
    panel = Panel(arm, surface, [region for region, _ in spots])
    poses = {"Ready pose": replace(PRESS, move=0.0), "Any pose": PRESS} if options.presses else {}
    outcomes, unbidden = Counter[tuple[str, str, int]](), 0
    for seed in range(options.first, options.first + options.arms):
        worn = Installation.worn(seed)
        for (pose, scenario), (number, (region, skin)) in product(poses.items(), enumerate(spots)):
            samples = simulate(arm, skin, scenario, options.presses, 10 * seed + number, worn, pose=READY)
            notes: dict[int, list[Observation]] = {}
            fired = list(presses(estimator, panel, noting(estimator, samples, notes)))
            hits = sum(likeliest(arm, [own for _, own in spots], seen) == number for seen in notes.values())
            outcomes.update({(row, pose, 3): hits for row in (region.name, "all")})
            for trial in range(options.presses):
                names = [name for time, name in fired if time // (scenario.move + scenario.length) == trial]
                outcome = 0 if names == [region.name] else 2 if names else 1
                outcomes.update((row, pose, outcome) for row in (region.name, "all"))
        if options.minutes:
            samples = simulate(arm, surface, SCENARIOS["work"], options.minutes, seed, worn)
            unbidden += len(list(presses(estimator, panel, samples)))
    rows = [
        {"Button": row}
        | {pose: " / ".join(str(outcomes[row, pose, k]) for k in range(3)) for pose in poses}
        | {f"{pose}, limit": str(outcomes[row, pose, 3]) for pose in poses}
        for row in (*SPOTS, "all")
    ]
    print(f"Presses of that button alone, once / of none / of anything else:\n\n{table(rows)}\n")
    print(f"{unbidden} presses in {options.arms * options.minutes} minutes of untouched work. {hardware()}")


if __name__ == "__main__":
    main()
