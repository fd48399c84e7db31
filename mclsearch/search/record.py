"""What a search stores about itself, and what every view of it reads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mclsearch.config.keys import keys_of
from mclsearch.config.ranges import Range
from mclsearch.config.request import Params
from trainables.data.dataset import Dataset
from trainables.frozen import Frozen
from trainables.methods import BUILT_IN
from trainables.metric import Metric

FORMAT = 1


class Definition(Frozen):
    """What makes two searches one. Scores compete only within it."""

    code: str
    torch: str
    data: Dataset
    seed: int
    precision: Literal["float32", "bfloat16"]
    reuse: bool
    settings: Params
    """Every setting that is not searched, with the recipe and the defaults filled in."""
    ranges: dict[str, Range]


class StageRecord(Frozen):
    key: str
    kind: str
    parents: tuple[str, ...]
    seconds: float = 0
    """Its training time, whichever search paid for it."""


class Candidate(Frozen):
    number: int
    params: Params
    """The searched keys that this candidate's method reads."""
    label: str
    """Those values in a few characters."""
    control: bool = False
    position: int | None = None
    """Where the sampler put its threshold among the intervals."""
    decisions: str = ""
    """The ``Span.decisions`` of its threshold."""
    stages: tuple[StageRecord, ...] = ()
    """Parents first; the last gives the score."""
    state: Literal["open", "complete", "pruned", "failed"] = "open"
    metrics: dict[str, float] = {}  # noqa: RUF012 (pydantic copies it)
    """What the last stage reported, if it is complete."""
    scores: tuple[float, ...] = ()
    """The last stage's validation score after each epoch that it ran."""
    error: str = ""
    retry: bool = False
    """Whether it failed for a reason that may pass, so that the next invocation tries again."""

    @property
    def score(self) -> float | None:
        return self.metrics.get("score")


class Span(Frozen):
    """Thresholds that make the same decisions: from ``low`` up to, but without, ``high``."""

    params: Params
    """The other searched keys that the decisions depend on."""
    low: float
    high: float | None
    value: float
    """The threshold that stands for it."""
    decisions: str
    """Equal where the decisions are."""


class Finalist(Frozen):
    number: int
    scores: tuple[float, ...]
    """One for each of the verdict's seeds. Empty if it failed on any."""

    @property
    def mean(self) -> float | None:
        return sum(self.scores) / len(self.scores) if self.scores else None


class Verdict(Frozen):
    winner: int
    tie: bool
    sentence: str
    interval: tuple[float, float] | None
    """For the leader's advantage over its closest rival."""
    seeds: tuple[int, ...]
    finalists: tuple[Finalist, ...]
    stages: tuple[StageRecord, ...] = ()
    """The stages of each finalist on each seed; a shared one is listed each time."""


class Invocation(Frozen):
    """What the last command did."""

    trained: int = 0
    """Stages that it trained, to their end or until they were pruned."""
    reused: int = 0
    """Times that a candidate or a finalist needed a stage and did not train it."""
    seconds: float = 0
    training_seconds: float = 0
    hardware: str = ""
    note: str = ""
    """Why the search ended short of its budget, or lost a finalist, if it did."""


class Header(Frozen):
    """The content of search.json."""

    format: int = FORMAT
    definition: Definition
    metric: Metric
    config: Params
    """The recipe's name and the user's own settings."""
    store: str | None
    """The store's location without credentials, if it is not the output folder's own."""
    versions: dict[str, str]
    verdict: Verdict | None = None
    spans: tuple[Span, ...] = ()
    invocation: Invocation = Invocation()

    @property
    def subject(self) -> str:
        """The data, as the user named it."""
        return str(self.config.get("domains") or self.config["data"])


@dataclass(frozen=True)
class Record:
    folder: Path
    """OUT/searches/NAME"""
    header: Header
    candidates: tuple[Candidate, ...]
    """By number."""

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def out(self) -> Path:
        return self.folder.parent.parent

    @property
    def store_location(self) -> str:
        return self.header.store or str(self.out / "store")

    @property
    def leaderboard(self) -> list[Candidate]:
        """The complete candidates, best score first."""
        return ranked(self.candidates, self.header.metric)

    @property
    def best(self) -> Candidate | None:
        """The verdict's winner or, without one, the leader."""
        if self.header.verdict:
            return self.candidates[self.header.verdict.winner]
        return next(iter(contenders(self.candidates, self.header.metric)), None)

    @property
    def confirmed(self) -> dict[int, float | None]:
        """Each finalist's mean on the fresh seeds, by its number."""
        return {each.number: each.mean for each in self.header.verdict.finalists} if self.header.verdict else {}

    @property
    def conclusion(self) -> str:
        if self.header.verdict:
            return self.header.verdict.sentence
        if not (best := self.best):
            return "No candidate is complete."
        score = self.header.metric.shown(best.metrics["score"])
        return f"Unconfirmed: {best.label} leads with {self.header.metric.name} {score} on one seed, which flatters it."

    @property
    def intervals(self) -> list[tuple[Span, Candidate | None]]:
        """Each interval of a searched threshold, with the best complete candidate that decides so."""
        best = {candidate.decisions: candidate for candidate in reversed(self.leaderboard)}
        return [(span, best.get(span.decisions)) for span in self.header.spans]

    @property
    def stages(self) -> list[StageRecord]:
        """Every use of a stage, by candidates and by confirmation."""
        confirming = self.header.verdict.stages if self.header.verdict else ()
        return [*(stage for candidate in self.candidates for stage in candidate.stages), *confirming]

    @property
    def seconds_saved(self) -> float:
        """Training time that a tuner which retrains every stage for every candidate would have added."""
        distinct = {stage.key: stage.seconds for stage in self.stages if stage.seconds}
        return max(0.0, sum(stage.seconds for stage in self.stages) - sum(distinct.values()))

    def config(self, candidate: Candidate) -> Params:
        """What ``train`` needs to train this candidate."""
        config = {"search": self.name} | self.header.config | candidate.params
        # A search of several methods has the keys of them all, which a narrower one would refuse.
        own = keys_of(BUILT_IN[method][0]) if (method := str(config.get("method"))) in BUILT_IN else config
        settings = self.header.definition.settings
        return {name: value for name, value in config.items() if name in own or name not in settings}


def ranked(candidates: tuple[Candidate, ...] | list[Candidate], metric: Metric) -> list[Candidate]:
    def rank(candidate: Candidate) -> tuple[float, float, str]:
        # Equal scores are ordered by what the candidates are, so that the order of training cannot matter.
        return -metric.sign * candidate.metrics["score"], candidate.metrics.get("student_size", 0), candidate.label

    return sorted((candidate for candidate in candidates if candidate.state == "complete"), key=rank)


def contenders(candidates: tuple[Candidate, ...] | list[Candidate], metric: Metric) -> list[Candidate]:
    """The ranked candidates that may win: controls only if there is nothing else."""
    only_controls = all(candidate.control for candidate in candidates)
    return [candidate for candidate in ranked(candidates, metric) if only_controls or not candidate.control]
