"""The filter and its sampler, put together for one arm and compiled before the first sample."""

import numpy as np

from contact_flow_filter.filter.contact_filter import ContactFilter
from contact_flow_filter.filter.model import MODEL, Model
from contact_flow_filter.flow.geometry import GeometrySampler
from contact_flow_filter.flow.model import FlowSampler
from contact_flow_filter.flow.proposers import InlineProposer, ThreadedProposer
from contact_flow_filter.flow.runtime import open_model
from contact_flow_filter.flow.sampler import Sampler
from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import Channels, channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Noise, Observation


def build_filter(
    arm: Arm,
    surface: Surface,
    settings: Settings,
    live: bool,
    progress: Progress = no_progress,
    model: Model = MODEL,
) -> tuple[ContactFilter, InlineProposer]:
    """With `live`, the sampler runs on its own thread until the proposer is closed."""
    rng, count = np.random.default_rng(settings.seed), settings.flow.samples
    channels = channels_of(arm, settings)
    sampler = geometry = Sampler(GeometrySampler(surface, rng), surface, count)
    if settings.use_joint_torques and (session := open_model(arm, settings.flow)):
        sampler = Sampler(FlowSampler(session, arm, surface, rng), surface, count)
    for source in dict.fromkeys((sampler, geometry)):
        trial = ContactFilter(
            arm, channels, surface, InlineProposer(source, geometry), settings.filter, 0, model
        )
        _rehearse(trial, arm, surface, channels, progress)
    proposer = (ThreadedProposer if live else InlineProposer)(sampler, geometry)
    return ContactFilter(arm, channels, surface, proposer, settings.filter, settings.seed, model), proposer


def _rehearse(
    contact_filter: ContactFilter, arm: Arm, surface: Surface, channels: Channels, progress: Progress
) -> None:
    """Two pushes come and go, which calls every kernel: none is left to compile at the first real touch."""
    position = arm.lower + 0.7 * (arm.upper - arm.lower)
    poses = body_poses(*arm.chain, position)
    effects = []
    for face in (len(surface.bodies) - 1, surface.starts[1]):
        pose = poses[surface.bodies[face]]
        point, force = (
            pose[:3, :3] @ surface.centres[face] + pose[:3, 3],
            -20 * pose[:3, :3] @ surface.normals[face],
        )
        effects.append(contact_residual(channels, poses, int(surface.bodies[face]), point, force))
    unit = np.eye(len(channels.bodies))
    noise = Noise(0.02**2 * unit, 0 * unit, 0.02)
    for step in progress(range(24), "Compiling the filter (once)"):
        residual = effects[0] + effects[1] * (8 <= step < 16)
        for late in (0.0, 0.001):  # only close samples that differ get a lead
            contact_filter.step(
                Observation(0.01 * step + late, position, position, residual + late, noise, True)
            )
        contact_filter.belief()
