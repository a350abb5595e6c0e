import numpy as np
import pytest
from support import samples_of

from contact_flow_filter import Fault, Settings
from contact_flow_filter.analysis.sensitivity import UNFELT, sensitivity_of, smallest_forces
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.simulation.scenarios import Scenario

SETTINGS = Settings.from_parameters({"use_base_wrench": False, "filter.min_force": 0.01})
STILL = Scenario(pushes=(), length=1.3, move=0.0)


def observed(arm, effect):
    """The observer's test after a second, and whether it feels an effect that begins then."""
    observer, felt = Observer(arm, SETTINGS), False
    for sample in samples_of(STILL, 1):
        effort = sample.effort - effect * (sample.time >= 1)
        result = observer.add_joints(sample.time, sample.position, effort, sample.velocity)
        if not isinstance(result, Fault) and sample.time < 1:
            test = sample.position, observer.sensitivity()
        felt |= sample.time >= 1 and not isinstance(result, Fault) and result.touched
    return test, felt


@pytest.mark.parametrize("body", [2, 4, 7])
def test_the_force_that_is_given_is_felt_and_a_third_of_it_is_not(arm, surface, body):
    (position, test), _ = observed(arm, 0.0)
    forces = smallest_forces(arm, surface, SETTINGS, position, *test)
    faces = np.flatnonzero(surface.bodies == body)
    face, poses = faces[np.argsort(forces[faces])[len(faces) // 4]], body_poses(*arm.chain, position)
    point, force = poses[body, :3] @ [*surface.centres[face], 1], -poses[body, :3, :3] @ surface.normals[face]
    effect = contact_residual(channels_of(arm, SETTINGS), poses, body, point, forces[face] * force)
    assert [observed(arm, share * effect)[1] for share in (1 / 3, 1.1)] == [False, True]


def test_joint_torques_alone_feel_little_near_the_base(arm, surface):
    links = {row.link: row for row in sensitivity_of(arm, surface, SETTINGS, [observed(arm, 0.0)[0]]).links}
    assert links["link_1"].most == UNFELT
    assert links["link_2"].typical > 2 * links["link_7"].typical
