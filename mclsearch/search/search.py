"""A search as goals for the scheduler: candidates until the budget is spent, then the finalists on fresh seeds."""

from collections.abc import Callable, Sequence
from functools import partial

from mclsearch.config.options import TuneOptions
from mclsearch.config.request import Params
from mclsearch.search.admission import Admission
from mclsearch.search.proposer import LARGEST_GRID, Proposer
from mclsearch.search.pruning import Pruner
from mclsearch.search.record import Candidate, Verdict, contenders
from mclsearch.search.scheduler import Goal, Outcome, Scheduler
from mclsearch.search.space import Space
from mclsearch.search.thresholds import Recall
from mclsearch.search.verdict import choose_finalists, decide
from trainables.errors import InputError

CONFIRMATION_SEEDS = 1000
"""Confirmation counts up from the search's seed plus this."""
DEFAULT_BUDGET = 24


class Search:
    """``changed`` hears of every new state of a candidate, and ``confirming`` of the finalists."""

    def __init__(
        self,
        space: Space,
        options: TuneOptions,
        scheduler: Scheduler,
        earlier: Sequence[Candidate] = (),
        changed: Callable[[Candidate], None] = lambda candidate: None,
        confirming: Callable[[list[Candidate]], None] = lambda finalists: None,
        recall: Recall = lambda key: None,
    ) -> None:
        self.space, self.options, self.scheduler = space, options, scheduler
        self.budget = budget(space, options)
        self.candidates = list(earlier)
        self.finalists: list[Candidate] | None = None
        self.admission = Admission(space, scheduler, earlier, recall)
        self._exhausted = self._late = False
        self._changed, self._confirming = changed, confirming
        self._proposer = Proposer(space, options, self.budget, earlier)
        self._pruner = Pruner(options.pruner, space.metric)
        self._seeds = [space.setup.seed + CONFIRMATION_SEEDS + index for index in range(options.confirm)]
        self._confirmed: dict[tuple[int, int], Outcome] = {}
        self._restored = False
        self._unfinished = [candidate for candidate in earlier if self._is_unfinished(candidate)]
        for candidate in earlier:
            if candidate.scores and not self._is_unfinished(candidate):
                self._pruner.learn(space.stage(candidate.params), candidate)
        scheduler.refill = self._refill

    @property
    def verdict(self) -> Verdict | None:
        if not self.finalists or len(self._confirmed) < len(self.finalists) * len(self._seeds):
            return None
        scores = {}
        for finalist in self.finalists:
            outcomes = [self._confirmed[finalist.number, seed] for seed in self._seeds]
            complete = all(outcome.state == "complete" for outcome in outcomes)
            scores[finalist.number] = [outcome.metrics["score"] for outcome in outcomes] if complete else []
        verdict = decide(self.finalists, scores, self._seeds, self.space.metric)
        stages = tuple(stage for _, outcome in sorted(self._confirmed.items()) for stage in outcome.stages)
        return verdict and verdict.model_copy(update={"stages": stages})

    @property
    def expected(self) -> int:
        """How many candidates there will be, at most."""
        return int(min(self.budget, self.space.size - self.admission.dropped))

    @property
    def note(self) -> str:
        """Why it ends short of its budget, if it does."""
        if self._late:
            return f"The timeout left room for {len(self.candidates)} candidates. The same command goes on."
        return f"The space is exhausted: it holds {len(self.candidates)} distinct candidates." * self._exhausted

    @property
    def is_finished(self) -> bool:
        return self._restored and not self.scheduler.goals

    @property
    def failures(self) -> list[str]:
        """Why finalists dropped out of confirmation."""
        return [
            f"{self.candidates[number].label} failed on seed {seed} and is left out of the verdict: {outcome.error}"
            for (number, seed), outcome in sorted(self._confirmed.items())
            if outcome.error
        ]

    def seconds_left(self, unasked: bool = True) -> float | None:
        """The likely wall time until the end; pruning makes it shorter."""
        left = self.scheduler.seconds_for(self.scheduler.missing)
        if left is None or self.finalists is not None:
            return left
        example = self.space.planned(self.space.first)
        whole = self.scheduler.seconds_for(example.lineage) or 0
        last = self.scheduler.seconds_for({example.key: example}) or 0
        count = max(0, self.expected - len(self.candidates)) if unasked and not self.note else 0
        each = last + (whole - last) / (self._proposer.siblings if self.space.reuse else 1)
        return left + count * each + whole * len(self._seeds) * self.options.finalists

    def _is_unfinished(self, candidate: Candidate) -> bool:
        unpruned = candidate.state == "pruned" and self.options.pruner == "none"
        return candidate.state == "open" or candidate.retry or unpruned

    def _refill(self) -> None:
        scheduler = self.scheduler
        while self._unfinished:
            earlier = self._unfinished.pop(0)
            self._open(earlier.number, earlier.params, earlier.position, earlier.decisions)
        while True:
            for admitted in self.admission.admitted():
                self._open(len(self.candidates), *admitted)
            waiting = len(self.admission.waiting)
            if (
                len(scheduler.goals) + waiting >= self._most_open
                or len(self.candidates) + waiting >= self.budget
                or self.note
            ):
                break
            if self._is_late():
                self._late = True
            elif (proposal := self._proposer.propose()) is None:
                self._exhausted = True
            else:
                self.admission.add(proposal)
        scheduler.last_goals = bool(self.note) or len(self.candidates) >= self.budget
        if not scheduler.goals and self.finalists is None:
            self._confirm()
        if not scheduler.goals and not self._restored:
            self._restore_winner()

    @property
    def _most_open(self) -> int:
        """Enough to keep every worker busy, and few enough that the sampler sees scores before it spends the budget."""
        offered = self.scheduler.workers + self.scheduler.spare
        return offered if self._proposer.is_exploring else (offered + 1) * self._proposer.siblings

    def _is_late(self) -> bool:
        if self.scheduler.deadline == float("inf") or not contenders(self.candidates, self.space.metric):
            return False
        return self.scheduler.clock() + (self.seconds_left(unasked=False) or 0) > self.scheduler.deadline

    def _open(self, number: int, params: Params, position: int | None, decisions: str) -> None:
        begun = partial(Candidate, number=number, position=position, decisions=decisions)
        try:
            params = self.space.read(self.space.first | params)
            stage = self.space.planned(params)
        except InputError as error:
            # Each value was tried up front, so only a combination of them can fail here.
            label = self.space.label(params)
            self._record(begun(params=params, label=label, state="failed", error=str(error)))
            return
        control = self.space.method(params).control
        label, stages = self.space.label(params), self.scheduler.records(stage)
        candidate = begun(params=params, label=label, control=control, stages=stages)
        self._record(candidate)

        # Without reuse siblings have no parent in common, but they are pruned against each other all the same.
        sibling = self.space.stage(params)

        def settle(end: Outcome) -> None:
            settled = candidate.model_copy(update=vars(end))
            self._pruner.learn(sibling, settled)
            self._record(settled)

        should_stop = partial(self._pruner.should_stop, sibling) if self._pruner.applies(stage) else None
        self.scheduler.add(Goal(stage, settle, should_stop))

    def _record(self, candidate: Candidate) -> None:
        self.candidates[candidate.number : candidate.number + 1] = [candidate]
        self._proposer.learn(candidate)
        self._changed(candidate)

    def _confirm(self) -> None:
        ranking = contenders(self.candidates, self.space.metric) if self._seeds else []
        self.finalists = choose_finalists(ranking, self.space.request.kind.contrasts, self.options.finalists)
        for seed in self._seeds:
            for finalist in self.finalists:
                settle = partial(self._confirmed.__setitem__, (finalist.number, seed))
                self.scheduler.add(Goal(self.space.planned(finalist.params, seed), settle))
        if self.scheduler.goals:
            self._confirming(self.finalists)

    def _restore_winner(self) -> None:
        """The winner's weights are handed over, so retrain them if they were since removed or damaged."""
        self._restored = True
        verdict, ranking = self.verdict, contenders(self.candidates, self.space.metric)
        if ranking:
            winner = self.candidates[verdict.winner] if verdict else ranking[0]
            self.scheduler.add(Goal(self.space.planned(winner.params), lambda outcome: None))


def budget(space: Space, options: TuneOptions) -> int:
    if options.sampler != "grid":
        return options.candidates or DEFAULT_BUDGET
    if space.size == float("inf"):
        raise InputError(
            "sampler=grid needs choice(…) or range(…) for every key. Replace the interval, or the sampler."
        )
    if space.size > LARGEST_GRID:
        raise InputError(f"The grid has {space.size:,} points, and the limit is {LARGEST_GRID:,}. Use sampler=tpe.")
    return options.candidates or int(space.size)
