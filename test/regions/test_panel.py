import numpy as np
import pytest

from benchmarks.buttons import spot_on
from contact_flow_filter import Belief, Contact, ContactFlowError
from contact_flow_filter.regions.definition import Region, read_regions
from contact_flow_filter.regions.panel import Panel
from contact_flow_filter.robot.links import link_pose
from contact_flow_filter.robot.urdf import pose_from

POSITION = np.linspace(0.3, 0.9, 7)
MOUNT = pose_from(np.array([1.0, 2.0, 3.0]), np.array([0.3, 0.2, 0.1]))


class Hand:
    """Pushes on a panel with two buttons, a slider and a zone, on a bent arm that a rail has moved."""

    def __init__(self, arm, surface):
        self.points = [spot_on(arm, surface, "_", "link_3", (0.09, 0, z))[0].point for z in (0.02, 0.1)]
        ends = [spot_on(arm, surface, "_", "link_5", (0.09, 0, z))[0].point for z in (0.0, 0.1)]
        self.ends = np.array(ends)
        regions = [
            Region(name="a", link="link_3", point=self.points[0]),
            Region(name="b", link="link_3", point=self.points[1]),
            Region(name="speed", kind="slider", link="link_5", point=ends[0], to=ends[1]),
            Region(name="tool", kind="zone", link="link_7", threshold=20),
        ]
        self.arm, self.panel, self.time = arm, Panel(arm, surface, regions), 0.0

    def at(self, point, force=10.0, link="link_3", number=0):
        pose = link_pose(self.arm, POSITION, MOUNT, link)
        return Contact(number, link, pose[:3] @ [*point, 1], -force * pose[:3, 0], pose[:3, 0], None, 0.9)

    def hold(self, seconds, *contacts, belief=None):
        """The names that are pressed at the end."""
        belief = belief or Belief(
            np.array([c.id for c in contacts]), np.array([c.position for c in contacts])
        )
        for _ in range(round(100 * seconds)):
            self.time += 0.01
            self.buttons = self.panel.update(self.time, POSITION, MOUNT, contacts, lambda: belief)
        return [name for name, down in self.buttons.pressed.items() if down]


@pytest.fixture
def hand(arm, surface):
    return Hand(arm, surface)


def test_a_button_takes_a_lasting_push_and_does_not_bounce(hand):
    a, b = hand.points
    assert hand.hold(0.1, hand.at(a, 80.0)) == hand.hold(0.3) == hand.hold(1, hand.at(a, 4.0)) == []
    assert hand.hold(1, hand.at(a, -10.0)) == []  # from behind
    assert hand.hold(0.3, hand.at(a)) == hand.hold(0.05) == hand.hold(1, hand.at(a, 4.0)) == ["a"]
    assert hand.hold(1, hand.at(b)) == ["a"]  # the same contact, whose estimate has wandered
    assert hand.hold(0.3, hand.at(b), hand.at(b, number=1)) == ["a", "b"]
    assert hand.hold(0.3) == []


def test_a_push_that_may_be_on_either_button_presses_neither(hand):
    pushes = [hand.at(point) for point in (*hand.points, (0.0, 0.3, 0.0))]

    def belief(*counts):
        return Belief(
            np.zeros(sum(counts), int), np.repeat([push.position for push in pushes], counts, axis=0)
        )

    assert hand.hold(1, pushes[0], belief=belief(55, 45, 0)) == []
    assert hand.hold(1, pushes[2], belief=belief(0, 30, 70)) == ["b"]


def test_a_grasp_presses_no_button_and_its_twist_counts_in_a_zone(hand):
    def grasp(contact, moment):
        return contact._replace(kind="grasp", moment=np.array([moment, 0.0, 0.0]))

    push, tool = hand.at(hand.points[0]), hand.at((0.0, 0.0, 0.0), link="link_7")
    assert hand.hold(1, grasp(push, 1.0)) == []
    assert len(hand.buttons.unexpected) == 1
    assert hand.hold(1, push) == ["a"]
    assert hand.hold(1, grasp(push, 1.0)) == hand.hold(0.1, grasp(tool, 1.0)) == []
    assert hand.hold(0.1, grasp(tool, 2.0)) == ["tool"]


def test_a_blind_spell_neither_presses_nor_releases(hand):
    push = hand.at(hand.points[0])
    hand.hold(0.05, push)
    hand.time += 5
    assert hand.hold(0.01, push) == []
    hand.hold(0.3, push)
    hand.time += 5
    assert hand.hold(0.01) == ["a"]


def test_a_slider_follows_and_keeps_its_value(hand):
    for share, value in ((0.25, 0.25), (0.8, 0.8), (1.2, 1.0)):
        assert hand.hold(0.3, hand.at(hand.ends.T @ [1 - share, share], link="link_5")) == ["speed"]
        assert hand.buttons.sliders == {"speed": pytest.approx(value)}
    assert (hand.hold(0.3), hand.buttons.sliders) == ([], {"speed": 1.0})


def test_a_zone_expects_only_light_contact_on_itself(hand):
    work, bump = hand.at((0.05, 0, 0), 15.0, "link_7"), hand.at((0.05, 0, 0), 3.0, "link_6", 1)
    assert (hand.hold(0.01, work), hand.buttons.unexpected) == ([], [])
    assert hand.buttons.forces["tool"] == pytest.approx(15)
    hand.hold(0.01, work, bump)
    assert [contact.id for contact in hand.buttons.unexpected] == [1]
    hand.panel.set_thresholds({"tool": 12.0})
    assert (hand.hold(0.01, work), len(hand.buttons.unexpected)) == (["tool"], 1)
    for wrong in ({"tol": 1.0}, {"tool": -1.0}, {"tool": np.nan}):
        with pytest.raises(ContactFlowError, match="tool"):
            hand.panel.set_thresholds(wrong)
    assert hand.hold(0.01, work) == ["tool"]
    assert (hand.hold(0.01), hand.buttons.unexpected) == ([], [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start: {link: link_3}", "must be a list"),
        ("- {name: a, link: link_3}", "Region 1 of .* needs a 'point'"),
        ("- {name: a, link: link_3, kind: zone, treshold: 3}", "no 'treshold'.*threshold"),
        ("- {name: a, link: link_3, kind: slider, point: [0.07, 0, 0]}", "needs a 'to'"),
        ("- {name: a, link: link_3, point: [7, 0, 2]}", "in metres"),
        ("- {name: a, link: link_3, point: [0.07, 0]}", "'point' cannot be"),
        ("- {name: a, link: forearm, kind: zone}", "no link of the arm.*link_3"),
        ("- &a {name: a, link: link_3, kind: zone}\n- *a", "named 'a'"),
    ],
)
def test_a_wrong_file_is_explained(arm, surface, tmp_path, text, message):
    (tmp_path / "regions.yaml").write_text(text)
    with pytest.raises(ContactFlowError, match=message):
        Panel(arm, surface, read_regions(tmp_path / "regions.yaml"))
