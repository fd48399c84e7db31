"""From proposals to candidates. A proposed threshold is a position among intervals that training has yet to find."""

from collections import deque
from collections.abc import Iterator, Sequence

from mclsearch.config.request import Params
from mclsearch.search.record import Candidate, Span
from mclsearch.search.scheduler import Scheduler
from mclsearch.search.space import Space
from mclsearch.search.thresholds import Recall, Thresholds
from trainables.errors import InputError


class Admission:
    """Proposals wait here, in order, until their intervals are known. One that repeats an outcome is dropped."""

    def __init__(self, space: Space, scheduler: Scheduler, earlier: Sequence[Candidate], recall: Recall) -> None:
        self._space, self._name = space, space.threshold_key
        self._thresholds = Thresholds(space, self._name, scheduler, recall) if self._name else None
        self._earlier = deque(space.first | candidate.params for candidate in earlier if self._name)
        self._seen: set[str] = set()
        self.waiting: deque[Params] = deque()
        self.dropped = 0

    @property
    def spans(self) -> list[Span]:
        return self._thresholds.spans if self._thresholds else []

    def add(self, proposal: Params) -> None:
        self.waiting.append(proposal)
        self._spans_for(proposal)

    def admitted(self) -> Iterator[tuple[Params, int | None, str]]:
        """Each new candidate's values, with its threshold's position and outcome."""
        while self._earlier:
            if (spans := self._spans_for(self._earlier[0])) is None:
                return
            params = self._earlier.popleft()
            if spans and self._thresholds:
                self._seen.add(self._thresholds.identity(params))
        while self.waiting and (spans := self._spans_for(self.waiting[0])) is not None:
            proposal = self.waiting.popleft()
            if not (spans and self._thresholds and self._name):
                yield proposal | ({self._name: self._space.first[self._name]} if self._name else {}), None, ""
                continue
            position = int(str(proposal[self._name]))
            span = spans[position * len(spans) // self._space.positions]
            params = proposal | {self._name: span.value}
            if (identity := self._thresholds.identity(params)) in self._seen:
                self.dropped += 1
            else:
                self._seen.add(identity)
                yield params, position, span.decisions

    def _spans_for(self, params: Params) -> list[Span] | None:
        try:
            return self._thresholds.spans_for(params) if self._thresholds else []
        except InputError:
            return []  # It fails as a candidate, with this message.
