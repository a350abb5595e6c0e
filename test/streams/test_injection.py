"""The two promises under random faults. `python -m benchmarks.faults` runs many more."""

import pytest

from benchmarks.faults import LONGEST_RECOVERY, LONGEST_WRONG, RATES, trials
from benchmarks.injection import KINDS
from contact_flow_filter import reference_urdf
from contact_flow_filter.observer.unseen import UNSEEN_CHANGE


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
