"""Taking the model's error out of the residual, and telling when what is left is a touch.

This is the one owner of the estimates. docs/error-model.md has the equations.
"""

import math
from operator import itemgetter

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.bands import FAST, FELT, RESIDUAL, SLOW
from contact_flow_filter.observer.detector import (
    PLAIN,
    RELEASE,
    SUSPECT,
    TOUCH,
    Allowance,
    contact_score,
)
from contact_flow_filter.observer.drift import accumulate
from contact_flow_filter.observer.exactness import Exactness
from contact_flow_filter.observer.fading import Fading
from contact_flow_filter.observer.history import History
from contact_flow_filter.observer.learning import learn
from contact_flow_filter.observer.measurement import Measurement, Measurements
from contact_flow_filter.observer.misweighed import Misweighed
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.observer.noise import VARIANCE
from contact_flow_filter.observer.onset import Onset
from contact_flow_filter.observer.parameter_filter import Estimate, Forecast, chi_square, whitening
from contact_flow_filter.observer.payload import SHAPE, Load
from contact_flow_filter.observer.sustained import Sustained
from contact_flow_filter.observer.unseen import UNSEEN_CHANGE, UnseenChange
from contact_flow_filter.values import Array, Fault

STEP = 0.025
"""[s] between the parameter filter's steps: the slow band's time constant."""
FAINT_TOUCH = Fault("settling", "Something may touch the arm, too faintly to be sure.")
_GAP = 4 * STEP  # [s] between steps; a push that begins in a shorter one meets a pose that is still known
_TEACHING_AGE = 3  # of the history: about a second, in which a moving arm's unmodelled error changes
_UNDONE = 0.3  # of a change's score; if an older estimate leaves less, the change leads back to it


class Correction:
    def __init__(
        self, measurements: Measurements, momentum: MomentumObserver, first: Estimate, load: Load
    ) -> None:
        self.load = load
        self._measurements, self._momentum, self._allowance = measurements, momentum, Allowance(first.at)
        self._history, self._exactness = History(first), Exactness(first.at)
        self._sustained, self._unseen = Sustained(), UnseenChange(self._allowance)
        self._onset, self._misweighed = Onset(momentum), Misweighed(load, self._allowance)
        self._time, self._stepped = math.inf, -math.inf
        self.suspicion = 0.0
        """The last step's highest score, as a share of a touch's."""
        self.residual = np.zeros(first.at.channels)
        """Of the fast band, less the model's error; zero on a channel that is not live. It is overwritten."""
        self.touched = self._alarmed = False
        self._doubted = False
        self._lasting: Array = np.eye(first.at.channels)
        self._fading = Fading(self._lasting)
        self._undone, self._spared = 0 * self._lasting, (0, 0)
        self._calm: tuple[Array, Array, Array]
        self.fast: Measurement
        self.slow: Measurement
        self.model: Array
        """The covariance of the lasting error that is left in `residual`."""

    @property
    def live(self) -> Array:
        """Which channels are measured. It may be assigned at any time."""
        return self._measurements.live

    @live.setter
    def live(self, live: Array) -> None:
        self._measurements.believe(live)
        self._stepped = -math.inf

    @property
    def estimate(self) -> Estimate:
        """The newest that has learnt nothing of a touch."""
        return self._history.recent

    @property
    def doubtful(self) -> bool:
        """Whether, though not `touched`, the arm is too near to it to be called clear.

        A force that turns round passes through zero, and its ringing then hides that it has not ended.
        """
        if self._doubted or self.touched or not self._measurements.excited:
            return self._doubted
        return self._fading.is_back(self.residual)

    @property
    def fault(self) -> Fault | None:
        """Why the arm can be called neither clear nor touched."""
        return UNSEEN_CHANGE if self._unseen.before else FAINT_TOUCH if self.doubtful else None

    @property
    def activity(self) -> float:
        """0 after a long rest, and nearly 1 in brisk motion."""
        return self._measurements.drift.activity

    def adopt(self) -> bool:
        """Let all that was learnt stand, and test no earlier estimate again. Returns whether it fits now."""
        self._history = History(self._history.newest)
        self._expect()
        return not self._judge(self._lasting, RELEASE)

    def change(self, block: slice, shift: Array | float, variances: Array | float) -> None:
        """Some parameters have just changed by about `shift`."""
        for estimate in self._estimates():
            estimate.mean[block] += shift
            estimate.drifted[1, block] += variances
        self._stepped = -math.inf

    def change_bias(self, channels: slice, variances: Array) -> None:
        """A sensor's offset has changed, and been made up for but for these `variances`."""
        self.change(channels, 0.0, variances)
        self._exactness.doubt(channels, variances)

    def renew_load(self) -> None:
        """Nothing is known of the load that comes next."""
        for estimate in self._estimates():
            estimate.renew(estimate.at.block("payload"), *SHAPE)
        self._stepped = -math.inf

    def update(self, time: float, trusting: bool) -> bool:
        """While `trusting`, the arm is taken to be untouched. Returns whether `model` is new."""
        renewed, fast = time - self._stepped > 0.99 * STEP, self._momentum.residual
        if not (self.touched or trusting) and self._onset.seen():
            self._begin(self.estimate, True)
        if not (renewed or self.touched or self._alarmed) and _is_calm(self.residual, fast, *self._calm):
            return False
        self.fast = self._take(FAST, trusting)
        if renewed:
            resumed, self._time = time - self._time > _GAP, time
            self._step(STEP if self._stepped == -math.inf else time - self._stepped, resumed, trusting)
            self._stepped = time
        if self.touched:
            self._measurements.excite()
            self._fading.note(self.residual)
            if self.load.active:
                self._try_load()
            self.touched = self._judge(self._lasting, RELEASE) or not self._released()
        else:
            alarmed, self._alarmed = (
                self._alarmed,
                self._judge(self._plain, PLAIN * self._allowance.threshold),
            )
            if alarmed and self._alarmed and not trusting:  # no verdict rests on one sample
                self._expect()  # the arm has moved since the last step
                renewed, self._alarmed = True, False
                if self._judge(self._plain, PLAIN * self._allowance.threshold):
                    self._explain(self._measurements.lasting(self.fast, self._mean), self.estimate)
                    self._judge(self._lasting, RELEASE)
        self._momentum.felt[:] = self.residual if self.touched else 0.0
        self._calm = fast - self.residual, self._white, self.live
        return renewed

    def for_placing(self) -> tuple[Array, Array | None]:
        """What a touch is placed by until the next step: the covariance of the lasting error, and that of the
        passing noise, unless it varies."""
        self._undone, model = self._exactness.narrow(self.model)
        # An arm's calm says nothing of its ringing, unless it is exact.
        swings = self.estimate.at.block("compliance") if self._exactness.lasting is None else slice(0, 0)
        self._spared = swings.start, swings.stop
        model = model + self.load.doubt(self.fast, self._mean) if self.load.active else model
        return model, None if self._exact is None else self._measurements.steady(FAST, self.estimate)

    def placed(self) -> Array:
        """`residual`, with the share of its correction undone that `for_placing` found to be too much."""
        return _undo(self.residual, *self.fast[:2], self._mean, self._undone, *self._spared)

    def sharpest(self) -> tuple[Array, Array, Array]:
        """The error that shows a touch soonest, and the covariances of what lasts and what passes in it."""
        if (exact := self._exact) is None:
            return self.residual, self.model, self.fast.passing
        return self._momentum.first[RESIDUAL], exact, self._momentum.first_noise()

    def rehearse(self) -> None:
        """Call the kernels that only a touch would."""
        self._measurements.steady(SLOW, self.estimate)
        self._onset.expect(self.fast, self._lasting)
        self._onset.seen()
        self.placed()

    def sensitivity(self, sudden: bool) -> tuple[Array, float]:
        """A push is felt if its chi-square under this covariance exceeds this threshold."""
        estimate, drift = self.estimate, self._measurements.drift
        covariance = self._allowance.around(estimate, estimate.forecast(self.slow.regressor))
        covariance += self.slow.passing + np.diag(drift.bounds(estimate.unmodelled[VARIANCE])) * (not sudden)
        return covariance, 2 * self._allowance.threshold  # the arm's own error may be against it

    @property
    def _exact(self) -> Array | None:
        """If the URDF alone fits the arm, the covariance of the error that it may still have."""
        return None if self.load.active else self._exactness.lasting

    def _estimates(self) -> set[Estimate]:
        return {*self._history, *filter(None, (self._unseen.before, self._misweighed.before))}

    def _step(self, period: float, resumed: bool, trusting: bool) -> None:
        """Let time pass for every estimate. Then test the slow band, and learn from it if it is no touch."""
        measurements, newest, band = self._measurements, self._history.newest, self._momentum.bands[SLOW]
        step, travel = measurements.drift.step(
            period, band, newest.mean, newest.covariance, newest.unmodelled[VARIANCE], self.residual
        )
        unweighed = self.load.drift(travel) * (not self.touched)
        for estimate in self._estimates():
            accumulate(estimate.drifted, step)
            estimate.travel += travel
            estimate.drifted[1, estimate.at.payload] += unweighed
        measurements.step()
        self._allowance.move(self.activity)
        measurements.bear(self.load.borne_at(newest.mean))
        self.slow, recent = self._take(SLOW, trusting), self.estimate
        if before := self._unseen.step(self.slow, band[RESIDUAL], self.fast, travel * (not self.touched)):
            self._take_back(before)
            self._momentum.count_as_felt(before.forecast(self.slow.regressor).mean)
            self.touched, self._time = False, -math.inf
            self._expect()
            return
        if self.load.active and (self.touched or self._history.suspect) and self._reweigh():
            return
        if resumed or self.touched or self._stepped == -math.inf:
            self._sustained.clear()
        if self.touched:
            self._expect()
            self._look_back()
            self._fading.step(period, self._held())
        else:
            self._test_and_learn(trusting)
            if resumed and not (self.touched or trusting):
                self._unseen.suspect(self.slow, recent)
            if not (self.touched or self._history.suspect):
                self._exactness.note(self.slow.residual, travel)
            if self.load.active and not self.touched:
                self._history.newest.borne = self.load.borne[SLOW]
                travel *= not self._history.suspect  # or else a push may be bearing a part
                self._misweighed.note(self.estimate, travel)
                self.load.travel(travel)

    def _take(self, which: int, trusting: bool) -> Measurement:
        seen, load = self._measurements.take(which, self.estimate, self.residual), self.load
        if which == SLOW:  # without the last touch's tail
            seen = Measurement(seen.residual - self._momentum.bands[SLOW, FELT], *seen[1:])
        if load.active and not (self.touched or trusting):
            load.borne[which] = load.weigh(seen, self.estimate, self._lasting)[0]
        load.enter(seen, which)
        return seen

    def _bear(self, mass: float) -> None:
        self.load.borne = [mass, mass]
        self.load.enter(self.fast, FAST)
        self.load.enter(self.slow, SLOW)

    def _try_load(self) -> None:
        """A touch keeps the load from being weighed, so all that is left of it may be a new weight."""
        mass, error, doubt = self.load.weigh(self.fast, self.estimate, self._lasting)
        if mass != self.load.borne[FAST] and self.fast.score(error, self._lasting + doubt, RELEASE) < RELEASE:
            self._bear(mass)
            self._expect()

    def _reweigh(self) -> bool:
        """Go back to before the lift, if a push was weighed with the load and has now ended."""
        found = self._misweighed.found(self._measurements.lasting(self.fast, self._mean), self.estimate)
        if not found:
            return False
        self._take_back(found[0])
        self._bear(found[1])
        self.load.take()
        self._momentum.restart()  # the slow band still holds the push
        self.touched, self._time = False, -math.inf
        self._expect()
        return True

    def _test_and_learn(self, trusting: bool) -> None:
        """Hold the slow band against the recent estimate, one of the older ones in turn, and the suspect."""
        slow, history, (age, due) = self.slow, self._history, self._history.due
        chosen = dict.fromkeys((history.recent, due, history.suspect or due))
        tested = [(each, each.forecast(slow.regressor)) for each in chosen]
        self._expect(tested[0][1])
        tests = [(self._share(slow, *each), slow, each[0]) for each in tested] * (not trusting)
        if (mean := self._sustained.add(slow, self._measurements.steady(SLOW, history.recent))) and tests:
            held = history.suspect or history.recent
            tests.append((self._share(mean, held, held.forecast(mean.regressor)), mean, held))
        newest = tests[0] if tests else (0.0, slow, history.recent)
        worst, wariness = (
            max(tests, key=itemgetter(0), default=newest),
            self._allowance.wariness(history.recent),
        )
        share = wariness * worst[0]
        self._doubted = self._allowance.doubts(min(share, self.suspicion), self._doubted)
        self.suspicion, history.suspect = share, worst[2] if share > SUSPECT / TOUCH else None
        if worst[0] > 1:
            self._explain(*(newest if newest[0] > 1 else worst)[1:])
        elif wariness * newest[0] <= SUSPECT / TOUCH:  # or else it may be the start of a touch
            teaching = tested[: 1 + (age <= _TEACHING_AGE and due is not history.recent)]
            learn(history, slow, self.fast, teaching, self._momentum)

    def _share(self, seen: Measurement, estimate: Estimate, forecast: Forecast) -> float:
        """The score of a forecast's miss, as a share of a touch's."""
        lasting = self._allowance.around(estimate, forecast)
        return seen.score(seen.residual - forecast.mean, lasting) / self._allowance.threshold

    def _look_back(self) -> None:
        """What is left of a touch may be the lack of a faint part of it that was learnt."""
        fast, known = self.fast, self.estimate
        if not (olders := self._history.before(known)):
            return
        errors = fast.residual - np.array([each.present_mean for each in (known, *olders)]) @ fast.regressor.T
        squares = np.square(errors @ self._white.T).sum(axis=1)
        if squares[nearest := squares.argmin()] < min(_UNDONE * squares[0], RELEASE):
            seen, older = self._measurements.lasting(fast, self._mean), olders[nearest - 1]
            own, forecast = (each.forecast(seen.regressor) for each in (known, older))
            if _leads_back(seen, own, forecast, self._lasting, seen.score(errors[0], self._lasting)):
                self._take_back(older)
                self._expect()

    def _explain(self, seen: Measurement, surprised: Estimate) -> None:
        """Go back to before the touch began; or to before a push too faint to feel, if that has now ended."""
        own, touched = surprised.forecast(seen.regressor), True
        tight = self._allowance.around(surprised, own)
        surprise = seen.score(seen.residual - own.mean, tight)
        for older in self._history.before(surprised):
            forecast = older.forecast(seen.regressor)
            learnt, error = own.mean - forecast.mean, seen.residual - forecast.mean
            if _leads_back(seen, own, forecast, tight, surprise):
                surprised, touched = older, False
                break
            wide = self._allowance.around(older, forecast)
            if seen.score(learnt, wide, SUSPECT) > SUSPECT and seen.score(error, wide, TOUCH) > TOUCH:
                surprised, own = older, forecast
        self._begin(surprised, touched)

    def _take_back(self, to: Estimate) -> None:
        self._history.take_back(to)
        self._misweighed.take_back(to)

    def _begin(self, before: Estimate, touched: bool) -> None:
        self._take_back(before)
        self.touched = touched
        if touched:
            self._unseen.take_for_touch(self.slow, before)
        if touched and self.load.active:
            self._bear(before.borne if self.load.taking else min(before.borne, self.load.full))
        self._fading, self.suspicion, self._doubted = Fading(self.slow.passing), 0.0, False
        self._sustained.clear()
        self._expect()

    def _expect(self, forecast: Forecast | None = None) -> None:
        """What each sample is held against until the next step; by default, the fast band's forecast."""
        self._mean = mean = self.estimate.present_mean
        forecast = forecast or self.estimate.forecast(self._measurements.lasting(self.fast, mean).regressor)
        self._lasting = self._allowance.around(self.estimate, forecast)
        self._plain = self._lasting + self._allowance.plain
        self._measurements.add_hidden_ringing(self._plain, self.estimate)
        self._white = whitening(self._plain, self.live)
        self._onset.expect(self.fast, None if self.touched else self._exact)
        self.model = forecast.doubt + forecast.drift

    def _judge(self, lasting: Array, threshold: float) -> bool:
        """Correct the fast band, and tell whether its score is above a threshold."""
        return _correct(self.residual, *self.fast[:-1], self._mean, lasting, threshold) > threshold

    def _held(self) -> Array:
        return np.multiply(self._momentum.bands[SLOW, RESIDUAL] - self.slow.regressor @ self._mean, self.live)

    def _released(self) -> bool:
        """The fast band shows nothing. That may be noise's doing, so the slow band must agree or lag."""
        held, fading, estimate = self._held(), self._fading, self.estimate
        if not fading.faded(self.residual, held, self.fast, self._lasting):
            calm = self.slow._replace(passing=self._measurements.steady(SLOW, estimate))
            if not fading.excused(held, calm, self._lasting):
                return False
            if fading.lingers(self.residual):
                whole = self._momentum.bands[SLOW, RESIDUAL]
                self._unseen.suspect(calm._replace(residual=whole, passing=fading.first_noise), estimate)
        # If it was the model that was wrong, that is now learnt.
        estimate.drifted[1, : len(held)] += self._allowance.wrong_model(estimate)
        return True


def _leads_back(seen: Measurement, own: Forecast, older: Forecast, tight: Array, surprise: float) -> bool:
    """Whether an `older` forecast leaves little of a `surprise`, and differs by what drift could teach."""
    return (
        seen.score(seen.residual - older.mean, tight) < _UNDONE * surprise
        and seen.score(own.mean - older.mean, tight + older.drift) < TOUCH
    )


@c.kernel
def _is_calm(residual: Array, raw: Array, correction: Array, white: Array, live: Array) -> bool:
    """Most samples are far from a touch even under the last correction, and with no noise allowed for."""
    for i in range(len(raw)):
        residual[i] = (raw[i] - correction[i]) * live[i]
    return chi_square(white, residual) < RELEASE


@c.kernel
def _undo(
    residual: Array, raw: Array, regressor: Array, mean: Array, share: Array, first: int, last: int
) -> Array:
    """The parameters from `first` to `last` are spared."""
    placed = residual.copy()
    for j in range(len(raw)):
        correction = raw[j] - residual[j]
        for k in range(first, last):
            correction -= regressor[j, k] * mean[k]
        for i in range(len(raw)):
            placed[i] += share[i, j] * correction
    return placed


@c.kernel
def _correct(
    residual: Array, raw: Array, regressor: Array, passing: Array, screws: Array, bodies: Array, live: Array,
    mean: Array, lasting: Array, enough: float,
) -> float:  # fmt: skip
    for i in range(len(raw)):
        error = 0.0
        for k in range(len(mean) * live[i]):
            error += regressor[i, k] * mean[k]
        residual[i] = (raw[i] - error) * live[i]
    return contact_score(residual, lasting, passing, screws, bodies, live, enough)
