"""When the sampler runs: on its own thread for live data, and in step with the filter for recorded data."""

import logging
import queue
import threading
import time

from contact_flow_filter.filter.proposals import Proposals, Request
from contact_flow_filter.flow.sampler import Sampler

_LATE = 0.02  # [s] after which a call counts as slow, and one that has not returned as stalled
_SLOW_CALLS = 5  # in a row
_RETRY = 5.0  # [s] after which a slow model gets another chance

logger = logging.getLogger(__name__)


class InlineProposer:
    """Always answers by the end of the round, so a run depends on its data and its seed alone."""

    def __init__(self, sampler: Sampler, fallback: Sampler) -> None:
        self._sampler, self._fallback = sampler, fallback
        self._answer: Proposals | None = None
        self._turn, self._failed = 0, False
        self._first_draw = fallback.source.rng.bit_generator.state  # both samplers draw from it
        self.degraded = ""
        """Why geometry stands in for the model, if it does."""

    @property
    def description(self) -> str:
        return (self._fallback if self.degraded else self._sampler).source.description

    def ask(self, request: Request) -> bool:
        self._answer = self._propose(request)
        return True

    def answer(self) -> Proposals | None:
        answer, self._answer = self._answer, None
        return answer

    def close(self) -> None:
        pass

    def rewind(self) -> None:
        """Propose from now on as a new one would."""
        self._answer, self._turn = None, 0
        self._fallback.source.rng.bit_generator.state = self._first_draw

    def _propose(self, request: Request) -> Proposals | None:
        # The model knows only the shapes that it was trained on. Geometry also finds a contact on a tool.
        # The model is best for pairs with a base sensor. Without one the belief is wide, and a scan covers
        # more of it. In between, they take turns.
        suits = request.pairs + (not request.channels.bodies[0])
        self._turn += suits == 1
        if not self.degraded and (suits == 2 or (suits == 1 and self._turn % 2 == 0)):
            try:
                return self._sampler.proposals(request)
            except Exception as error:  # whatever broke the model, the filter must go on
                self._degrade(f"The flow model failed ({error})")
        try:
            return self._fallback.proposals(request)
        except Exception as error:  # the filter says that it is blind, and asks again
            if not self._failed:
                logger.error("The sampler failed (%r).", error)
            self._failed = True
            return None

    def _degrade(self, cause: str) -> None:
        self.degraded = f"{cause}, so proposals come from geometry."
        logger.warning(self.degraded)


class ThreadedProposer(InlineProposer):
    """The filter never waits. A worker that stalls or dies is left behind, and a new one carries on."""

    def __init__(self, sampler: Sampler, fallback: Sampler) -> None:
        super().__init__(sampler, fallback)
        self._asked_at: float | None = None
        self._slow_calls = 0
        self._retry_at = float("inf")
        self._stalled: threading.Thread | None = None
        self._start_worker()

    def ask(self, request: Request) -> bool:
        now = time.monotonic()
        self.answer()  # one that nobody waits for any more
        if not self._worker.is_alive():
            self._asked_at = None
            self._start_worker()
        if self._asked_at is not None:
            if self.degraded or self._sampler is self._fallback or now - self._asked_at < 3 * _LATE:
                return False
            self._give_way("The flow model does not answer")
            self._requests.put(None)
            self._stalled = self._worker
            self._start_worker()
        if now > self._retry_at and not (self._stalled and self._stalled.is_alive()):
            self.degraded, self._slow_calls, self._retry_at = "", 0, float("inf")
        self._asked_at = now
        self._requests.put(request)
        return True

    def answer(self) -> Proposals | None:
        if self._answers.empty():
            return None
        proposals, seconds = self._answers.get()
        self._asked_at = None
        self._slow_calls = self._slow_calls + 1 if seconds > _LATE else 0
        if self._slow_calls >= _SLOW_CALLS and not self.degraded and self._sampler is not self._fallback:
            self._give_way(f"The flow model takes {1000 * seconds:.0f} ms a call")
        return proposals

    def close(self) -> None:
        self._requests.put(None)
        self._worker.join(timeout=1.0)

    def _give_way(self, cause: str) -> None:
        self._degrade(cause)
        self._retry_at = time.monotonic() + _RETRY

    def _start_worker(self) -> None:
        requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        answers: queue.SimpleQueue[tuple[Proposals | None, float]] = queue.SimpleQueue()

        def work() -> None:
            while request := requests.get():
                started = time.monotonic()
                answers.put((self._propose(request), time.monotonic() - started))

        self._requests, self._answers = requests, answers
        self._worker = threading.Thread(target=work, name="flow sampler", daemon=True)
        self._worker.start()
