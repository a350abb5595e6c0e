"""The two promises under random faults. `python -m benchmarks.faults` runs many more."""

from dataclasses import replace

import pytest
from support import TWO_PUSHES, run, samples_of

from benchmarks.faults import LONGEST_RECOVERY, LONGEST_WRONG, RATES, trials
from benchmarks.injection import KINDS
from contact_flow_filter import reference_urdf
from contact_flow_filter.observer.unseen import UNSEEN_CHANGE
from contact_flow_filter.simulation.simulator import IDEAL


@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
def test_no_wrong_answer_lasts_and_the_estimator_recovers(seed):
    (trial,) = trials(reference_urdf(), [seed], list(KINDS), rates=[200])
    assert trial.outcome.wrong <= LONGEST_WRONG, trial
    assert trial.outcome.recovery <= LONGEST_RECOVERY, trial


@pytest.mark.parametrize("seed", [171, 287, 322])
def test_a_push_that_begins_in_a_gap_while_the_arm_moves_on_is_not_learnt(seed):
    (trial,) = trials(reference_urdf(), [seed], list(KINDS), RATES)
    assert trial.outcome.wrong <= LONGEST_WRONG, trial
    assert UNSEEN_CHANGE in trial.outcome.faults
    assert trial.outcome.recovery <= LONGEST_RECOVERY, trial


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        pytest.param("", 169, id="a touch that has not faded outlasts the noise of motion"),
        pytest.param("", 838, id="differenced velocities get their own noise level"),
        pytest.param("tare", 15, id="the error of a tare is learnt whole"),
        pytest.param("", 1508, id="a tare comes one sample after a release"),
        pytest.param("", 1435, id="the arm starts between values that come at 15 Hz"),
        pytest.param("tare", 51, id="a tare comes as a push begins"),
        pytest.param("tare", 63, id="such a tare is undone"),
    ],
)
def test_a_rare_coincidence_gives_no_wrong_answer(kind, seed):
    (trial,) = trials(reference_urdf(), [seed], [name for name in KINDS if kind in name], RATES)
    assert trial.outcome.wrong <= LONGEST_WRONG, trial


@pytest.mark.parametrize("early", [0.0, 0.005, 0.01, 0.02, 0.03])
def test_a_push_that_begins_as_a_gap_ends_is_reported(early):
    """However much of it the first step after the gap sees."""
    samples = samples_of(TWO_PUSHES, 2, 3, replace(IDEAL, joint_rate=200))
    start = next(s.time for s in samples if s.time > 4 and s.contacts)
    kept = [s for s in samples if not start - 0.3 < s.time < start - early - 0.01]
    assert all(
        isinstance(r, list) and r for s, r in zip(kept, run(kept), strict=True) if 0.1 < s.time - start < 0.4
    )
