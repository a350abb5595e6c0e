"""The two promises under random faults. `python -m benchmarks.faults` runs many more."""

import pytest

from benchmarks.faults import LONGEST_RECOVERY, LONGEST_WRONG, trials
from benchmarks.injection import KINDS
from contact_flow_filter import reference_urdf


@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
def test_no_wrong_answer_lasts_and_the_estimator_recovers(seed):
    (trial,) = trials(reference_urdf(), [seed], list(KINDS), rates=[200])
    assert trial.outcome.wrong <= LONGEST_WRONG, trial
    assert trial.outcome.recovery <= LONGEST_RECOVERY, trial
