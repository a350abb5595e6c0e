"""The two promises under random faults. `python -m benchmarks.faults` runs many more."""

import pytest

from benchmarks.faults import LONGEST_RECOVERY, LONGEST_WRONG, trials
from benchmarks.injection import KINDS
from contact_flow_filter import reference_urdf

KNOWN = {
    33: "A push that begins in a gap, in a pose that is new, passes for model error.",
    43: "A push just under the threshold is felt a little sooner without the gap.",
}


def case(seed):
    return pytest.param(seed, marks=[pytest.mark.xfail(reason=KNOWN[seed])] if seed in KNOWN else [])


@pytest.mark.parametrize("seed", [case(seed) for seed in range(2 * len(KINDS))])
def test_no_wrong_answer_lasts_and_the_estimator_recovers(seed):
    (trial,) = trials(reference_urdf(), [seed], list(KINDS), rates=[200])
    assert trial.outcome.wrong <= LONGEST_WRONG, trial
    assert trial.outcome.recovery <= LONGEST_RECOVERY, trial
