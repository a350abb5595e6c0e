"""Marking, buttons and `evaluate`, on one run in which two spots are pressed."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread
from support import estimator_with, run

from benchmarks.buttons import spot_on
from contact_flow_filter import ContactFlowError, Fault, reference_urdf
from contact_flow_filter.recording.cues import read_cues
from contact_flow_filter.regions.definition import read_regions
from contact_flow_filter.simulation.installation import IDEAL
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import simulate

PRESS = Scenario(pushes=((0.7, 1.5),), length=2.0, move=0.0, forces=(15.0, 15.0))
POSE = [0.0, 0.8, 0.0, -0.8, 0.0, 0.5, 0.0]
ARM = "--urdf", reference_urdf()


@pytest.fixture(scope="module")
def spots(arm, surface):
    return [spot_on(arm, surface, name, "link_5", (-0.09, 0, z)) for name, z in (("near", 0.0), ("far", 0.1))]


@pytest.fixture(scope="module")
def samples(arm, spots):
    """8 s: 'near', 'far', 'near' and 'far' are pressed from 0.7 to 1.5 s of every 2 s. The last is unseen."""
    installation, samples = replace(IDEAL, joint_rate=250.0), []
    for number, (_, skin) in enumerate(spots * 2):
        for sample in simulate(arm, skin, PRESS, 1, number, installation, pose=POSE):
            time = sample.time + 2 * number
            samples.append(sample._replace(time=time, effort=sample.effort * (np.nan if time > 6.5 else 1)))
    return samples


@pytest.fixture(scope="module")
def pressed(make_bag, samples):
    return make_bag(samples)


@pytest.fixture
def regions(spots, tmp_path):
    (tmp_path / "regions.yaml").write_text("".join(region.to_yaml() for region, _ in spots))
    return tmp_path / "regions.yaml"


def test_the_api_gives_buttons_link_points_and_torques(samples, spots, regions):
    estimator, down = estimator_with(regions__file=str(regions)), []
    assert isinstance(estimator.buttons(), Fault)
    for sample in samples:
        if sample.time >= 4:
            estimator.set_threshold("near", 20.0)
        (result,) = run([sample], estimator)
        buttons = estimator.buttons()
        if isinstance(result, Fault):
            assert (buttons, estimator.external_torque, estimator.external_wrench) == (result, None, None)
            continue
        down.append("".join(name for name, pressed in buttons.pressed.items() if pressed))
        if abs(sample.time - 1.2) < 1e-3:
            assert np.linalg.norm(result[0].point_in_link - spots[0][0].point) < 0.015
            np.testing.assert_allclose(estimator.external_wrench[:3], sample.contacts[0].force, atol=1)
            assert estimator.external_torque.shape == (7,)
    assert [name for name, before in zip(down[1:], down, strict=False) if name != before] == [
        "near",
        "",
        "far",
        "",
    ]


def test_a_region_is_defined_by_touching_it(invoke, pressed, spots, tmp_path):
    file = tmp_path / "regions.yaml"
    file.write_text("# mine")
    line = "mark", pressed, *ARM, "--regions", file
    invoke(*line, "--name", "no", "--end", "2")
    invoke(*line, "--name", "speed", "--kind", "slider", "--end", "4")
    button, slider = read_regions(file)
    assert (button.name, button.link, slider.kind) == ("no", "link_5", "slider")
    near, far = (region.point for region, _ in spots)
    np.testing.assert_allclose([button.point, slider.point, slider.to], [near, near, far], atol=0.015)
    text = file.read_text()
    for more, message in (
        (["no"], "already"),
        (["c", "--end", "4"], "apart"),
        (["c", "--end", "0.6"], "No press"),
    ):
        with pytest.raises(ContactFlowError, match=message):
            invoke(*line, "--name", *more)
    assert file.read_text() == text
    assert text.startswith("# mine\n- ")


def test_evaluate_agrees_with_the_simulation_s_truth(invoke, pressed, samples, regions, tmp_path, capsys):
    """The user claims a press that never came, names the wrong spot for another, and forgets the third."""
    cues, out = tmp_path / "cues.csv", tmp_path / "presses.csv"
    cues.write_text("start,end,spot\n0.7,1.5,near\n1.9,2.4,far\n2.7,3.5,near\n6.7,7.5,far\n")
    invoke(
        "evaluate",
        pressed,
        *ARM,
        "--spots",
        regions,
        "--cues",
        cues,
        "--slack",
        0.1,
        "--weight",
        1.5,
        "--out",
        out,
    )
    with out.open() as file:
        right, absent, elsewhere, blind = rows = list(csv.DictReader(file))
    assert [row["outcome"] for row in rows] == ["felt", "missed", "felt", "blind"]
    assert absent["point_error"] == blind["point_error"] == ""
    first, second = (next(s for s in samples if s.time > time).contacts[0] for time in (1.1, 3.1))
    assert float(right["point_error"]) < 0.015  # the push is within 1 cm of the spot
    assert float(elsewhere["point_error"]) == pytest.approx(
        np.linalg.norm(first.position - second.position), abs=0.015
    )
    assert float(right["force"]) == pytest.approx(15, abs=0.5)
    assert float(right["force_error"]) == pytest.approx(
        np.linalg.norm(first.force - [0, 0, -1.5 * 9.81]), abs=0.5
    )
    printed = capsys.readouterr().out
    assert "Felt 2 of 4 presses" in printed
    assert float(re.search(r"Phantoms: 1, for ([\d.]+) s", printed)[1]) == pytest.approx(0.8, abs=0.06)


def test_check_gives_each_link_s_smallest_force_and_draws_it(invoke, pressed, regions, tmp_path, capsys):
    line = (
        "check",
        pressed,
        *ARM,
        "--end",
        0.65,
        "-p",
        "use_base_wrench:=false",
        "-p",
        "filter.min_force:=0.1",
        "--picture",
    )
    invoke(*line, tmp_path / "felt.png")
    forces = dict(re.findall(r"(link_\d) +(over 100|[\d.]+) ", capsys.readouterr().out))
    assert forces["link_0"] == "over 100"
    assert 0.1 < float(forces["link_7"]) < float(forces["link_3"])
    assert imread(tmp_path / "felt.png").std() > 0.1
    with pytest.raises(ContactFlowError, match="overwrite"):
        invoke(*line, regions, "-p", f"regions.file:={regions}")


def test_cues_are_read_as_people_write_them(tmp_path):
    (tmp_path / "cues.csv").write_bytes(
        b'\xef\xbb\xbfSpot, Start ,end,note\r\n"a", 5,8,\r\n\r\na,1,4,x\r\n,,,\r\n'
    )
    assert read_cues(tmp_path / "cues.csv", ["a"], 1.0) == [(1, 4, "a"), (5, 8, "a")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to,spot\n1,4,near", "needs the columns"),
        ("start;end;spot\n1,5;4;near", "in seconds.*1,5"),
        ("start,end,spot\n1,4,nose", "Line 2 .* no spot 'nose'"),
        ("start,end,spot\n1,2,near", "--slack"),
        ("start,end,spot\n1,4,near\n3,6,far", "overlap"),
        ("start,end,spot\n0:01,0:04,near", "in seconds"),
        ("start,end,spot\n1001,1004,near", "from the start of the bag"),
    ],
)
def test_wrong_cues_are_explained(invoke, pressed, regions, tmp_path, text, message):
    (tmp_path / "cues.csv").write_text(text)
    with pytest.raises(ContactFlowError, match=message):
        invoke("evaluate", pressed, *ARM, "--spots", regions, "--cues", tmp_path / "cues.csv")
