import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contact_flow_filter.analysis.moments import GAP, Moment, on_timeline
from contact_flow_filter.report.curve import Curve


def timed(stamps):
    return list(on_timeline(Moment(round(1e9 * stamp), 0.0, []) for stamp in stamps))


@pytest.mark.parametrize(
    ("stamps", "times", "gaps"),
    [
        ([5, 5.01, 0, 5.03], [0, 0.01, 0.01, 0.03], 0),
        ([5, 5.01, 9e8, 5.03], [0, 0.01, 0.01, 0.03], 0),
        ([5, 5.01, 1, 1.01], [0, 0.01, 0.01, 0.02], 0),
        ([5, 5.02, 5.01, 5.03], [0, 0.02, 0.02, 0.03], 0),
        ([5, 7, 7.01], [0, 0.001, 2, 2.01], 1),
        ([5, 6, 7], [0, 0.001, 1, 1.001, 2], 2),
    ],
    ids=["a zero stamp", "a wild stamp", "a loop", "a late sample", "a gap", "only gaps"],
)
def test_only_stamps_that_go_on_make_a_gap(stamps, times, gaps):
    moments = timed(stamps)
    assert [moment.time for moment in moments] == pytest.approx(times)
    assert sum(moment.result is GAP for moment in moments) == gaps


@given(st.lists(st.floats(0, 3)))
def test_time_never_goes_back_and_no_sample_is_lost(stamps):
    moments = timed(stamps)
    assert [moment.time for moment in moments] == sorted(moment.time for moment in moments)
    assert [m.stamp for m in moments if m.result is not GAP] == [round(1e9 * stamp) for stamp in stamps]


@given(st.lists(st.floats(0, 100) | st.just(math.nan), min_size=1, max_size=300), st.integers(3, 20))
def test_a_curve_stays_small_and_keeps_its_extremes(values, most):
    curve = Curve(most)
    for tick, value in enumerate([*values, 50.0]):
        curve.add(0.003 * tick, value)
    kept, finite = ([x for x in some if x == x] for some in ([v for _, v in curve.points()], [*values, 50.0]))
    assert (min(kept), max(kept)) == (min(finite), max(finite))
    assert len(curve.points()) <= 3 * most
