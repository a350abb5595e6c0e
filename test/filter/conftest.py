"""Observations made from formulas, so that a test knows exactly what the filter is told."""

from typing import NamedTuple

import numpy as np
import pytest

from contact_flow_filter.filter.contact_filter import ContactFilter
from contact_flow_filter.filter.model import MODEL
from contact_flow_filter.flow.geometry import GeometrySampler
from contact_flow_filter.flow.proposers import InlineProposer
from contact_flow_filter.flow.sampler import Sampler
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses, in_root
from contact_flow_filter.settings import FilterSettings, Settings
from contact_flow_filter.simulation.scenarios import draw_slant
from contact_flow_filter.values import Noise, Observation

PERIOD = 0.005


class Push(NamedTuple):
    face: int
    place: np.ndarray
    force: np.ndarray
    residual: np.ndarray
    moment: np.ndarray = np.zeros(3)


class Scene:
    """A still arm in a random pose. `lasting` is the deviation of a joint torque's lasting error [N·m]."""

    def __init__(self, arm, surface, seed, base_sensor=True, lasting=0.01, channels=None):
        self.arm, self.surface, self.rng = arm, surface, np.random.default_rng(seed)
        self.channels = channels or channels_of(arm, Settings(use_base_wrench=base_sensor))
        self.position = 0.7 * self.rng.uniform(arm.lower, arm.upper)
        self.poses = body_poses(*arm.chain, self.position)
        self.scales = np.where(self.channels.screws[:, :3].any(axis=1), 4.0, 1.0)  # forces are noisier
        self.noise = Noise(np.diag((0.015 * self.scales) ** 2), np.diag((lasting * self.scales) ** 2), 0.02)
        self.error = self.rng.normal(scale=lasting * self.scales)
        self.sampler = Sampler(GeometrySampler(surface, self.rng), surface, 100)

    def push(self, body, size=18.0):
        """On a smooth part of a body."""
        faces = np.flatnonzero((self.surface.bodies == body) & (self.surface.pads[:, 3] < 0.2))
        face = int(self.rng.choice(faces))
        normal = self.surface.normals[face]
        force = self.poses[body, :3, :3] @ (draw_slant(normal, self.rng) - normal)
        force *= size / np.linalg.norm(force)
        place = in_root(self.poses, np.array(body), self.surface.centres[face])
        return Push(face, place, force, contact_residual(self.channels, self.poses, body, place, force))

    def grasp(self, body, size=18.0, twist=1.5):
        """A force in any direction at the middle of a body, and a moment that is partly along it."""
        faces = np.flatnonzero(self.surface.bodies == body)
        place = in_root(self.poses, np.array(body), self.surface.centres[faces].mean(axis=0))
        force, moment = (way / np.linalg.norm(way) for way in self.rng.normal(size=(2, 3)))
        moment = twist * (0.6 * force + 0.8 * np.cross(force, moment))
        residual = contact_residual(self.channels, self.poses, body, place, size * force, moment)
        return Push(int(faces[0]), place, size * force, residual, moment)

    def observations(self, residual, seconds, start=0.0):
        """`residual` is a function of time."""
        for time in start + PERIOD * np.arange(round(seconds / PERIOD)):
            values = residual(time) + self.error + self.rng.normal(scale=0.015 * self.scales)
            yield Observation(float(time), self.position, self.position, values, self.noise, True)

    def filter(self, proposer=None, model=MODEL, **settings):
        proposer = proposer or InlineProposer(self.sampler, self.sampler)
        settings = FilterSettings(**settings)
        return ContactFilter(self.arm, self.channels, self.surface, proposer, settings, 0, model)

    def run(self, residual, seconds, contact_filter=None):
        contact_filter = contact_filter or self.filter()
        return [contact_filter.step(observation) for observation in self.observations(residual, seconds)]


@pytest.fixture
def scene_of(arm, surface):
    return lambda *arguments, **options: Scene(arm, surface, *arguments, **options)
