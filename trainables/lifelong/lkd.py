"""LKD: a growing set of VAE experts, and a student that learns each new domain beside their samples."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from trainables.batches import Batch
from trainables.exhibit import Exhibit, Figures, Gallery
from trainables.frozen import Frozen
from trainables.job import Job
from trainables.lifelong.galleries import PICTURES
from trainables.lifelong.networks import Architecture, Mixture, Vae, vae_size
from trainables.lifelong.objectives import distillation, negative_elbo, selected, similarities
from trainables.lifelong.sequence import Learn
from trainables.stage import Output, Stage, Training

_COMPARED = 1000
"""m: the images on each side of a similarity score."""


class Rule(Frozen):
    threshold: float
    similarity: str
    most_experts: int


@dataclass(frozen=True)
class Compare(Stage):
    """Each expert against a new domain, by both measures, so that they share all that they decide alike."""

    kind = "similarity"
    previous: "LearnLkd"

    def train(self, job: Job) -> Training:
        yield from ()
        student, found = self.previous.student(job), defaultdict(list)
        images = job.train.scaled(job.train.stored[:_COMPARED])
        for number, expert in enumerate(self.previous.experts(job), 1):
            judge = self.previous.judge(student, expert)
            torch.manual_seed(job.seed("samples"))
            with torch.no_grad():
                # Rows come stratified by class, and samples in no order, so the pairs are random.
                for new in images.split(job.train.chunk):
                    for name, scores in similarities(judge, new, expert.sample(len(new))).items():
                        found[f"{name}_{number}"].append(scores)
        return Output({}, {name: max(0.0, float(torch.cat(scores).mean())) for name, scores in found.items()})


@dataclass(frozen=True)
class LearnLkd(Learn):
    """Eq. 4 and 10. It stores the student and the one expert that it trained."""

    previous: "LearnLkd | None"
    compared: Compare | None
    expert: int | Rule
    """Which expert learns this domain; or, until the comparison is known, the rule that will choose it."""
    eta: float

    @property
    def undecided(self) -> bool:
        return isinstance(self.expert, Rule)

    def decide(self, results: Callable[[Stage], Mapping[str, float]]) -> tuple[Stage, float]:
        assert isinstance(self.expert, Rule) and self.previous and self.compared
        rule, count = self.expert, len(self.previous.lessons)
        scores = [results(self.compared)[f"{rule.similarity}_{number + 1}"] for number in range(count)]
        full = count >= rule.most_experts
        return replace(self, expert=self.chosen(scores, math.inf if full else rule.threshold)), min(scores) * (not full)

    def chosen(self, scores: Sequence[float], threshold: float) -> int:
        return selected(scores, threshold, f"{self.setup.seed} {len(self.sequence)}")

    def judge(self, student: Vae, expert: Vae) -> Vae:
        """Whose view of the new domain and of this expert's samples gives the similarity."""
        return student

    def learner(self, job: Job, earlier: "LearnLkd | None") -> Vae:
        """The expert to train: a new one, or as an ``earlier`` stage left it."""
        return self.vae(job, "expert", earlier)

    def transfer(self, student: Vae, experts: Sequence[Vae], samples: Sequence[Tensor]) -> Tensor:
        with torch.no_grad():
            means, spreads = zip(*(e.posterior(s) for e, s in zip(experts, samples, strict=True)), strict=True)
        return distillation(student, torch.cat([*samples]), (torch.cat(means), torch.cat(spreads)), self.eta)

    @classmethod
    def size_of(cls, architecture: Architecture, experts: int) -> int:
        return experts * vae_size(architecture)

    @property
    def lessons(self) -> list[list["LearnLkd"]]:
        """For each expert, the stages that trained it."""
        assert isinstance(self.expert, int)
        lessons = self.previous.lessons if self.previous else []
        lessons += [[]] * (self.expert == len(lessons))
        return [stages + [self] * (number == self.expert) for number, stages in enumerate(lessons)]

    def experts(self, job: Job) -> list[Vae]:
        return [self.vae(job, "expert", stages[-1]).requires_grad_(False) for stages in self.lessons]

    def train(self, job: Job) -> Training:
        assert isinstance(self.expert, int)
        earlier = self.lessons[self.expert][:-1]
        student = self.vae(job, "student", self.previous)
        expert = self.learner(job, earlier[-1] if earlier else None)
        frozen = self.previous.experts(job) if self.previous else []
        experts = [*frozen[: self.expert], expert, *frozen[self.expert + 1 :]]
        former = frozen[self.expert] if earlier else None

        def teach(batch: Batch) -> Tensor:
            if former is None:
                return negative_elbo(expert, batch.signals).mean()
            # Each domain of a reused expert weighs the same.
            new, old = negative_elbo(expert, torch.cat([batch.signals, former.sample(len(batch.rows))])).chunk(2)
            return (new.mean() + len(earlier) * old.mean()) / (len(earlier) + 1)

        def distil(batch: Batch) -> Tensor:
            samples = [each.sample(math.ceil(len(batch.rows) / len(experts))) for each in experts]
            return len(experts) * self.transfer(student, experts, samples).mean()

        networks: dict[str, nn.Module] = {"student": student, "expert": expert}
        return self.fit(job, networks, teach, lambda batch: negative_elbo(student, batch.signals).mean(), distil)

    def teacher(self, job: Job) -> nn.Module:
        return Mixture(self.experts(job))

    def sizes(self, job: Job) -> dict[str, float]:
        size = self.size_of(self.architecture, len(self.lessons))
        return {"experts": len(self.lessons), "experts_size": size, "teacher_size": size}

    def samplers(self, job: Job) -> dict[str, nn.Module]:
        return {f"expert_{number}": expert.decoder for number, expert in enumerate(self.experts(job), 1)}

    def exhibits(self, job: Job, domains: Sequence[str]) -> list[Exhibit]:
        steps = [step for step in self.sequence if isinstance(step, LearnLkd)]
        if len(steps) < len(domains):
            return []
        named = {step.key: name for step, name in zip(steps, domains, strict=True)}
        titles = [f"expert {n}: {', '.join(named[s.key] for s in each)}" for n, each in enumerate(self.lessons, 1)]
        compared = [job.metrics(step.compared) for step in steps if step.compared]
        scores = [
            Figures(
                title=f"Similarity by {measure}",
                note="Each expert against the arriving domain. One is added if the lowest exceeds the threshold.",
                steps=tuple(domains[1:]),
                series={
                    f"expert {number}": tuple(each.get(f"{measure}_{number}") for each in compared)
                    for number in range(1, len(steps[-2].lessons) + 1)
                },
            )
            for measure in ("elbo", "cosine")
            if compared
        ]
        counts = {"experts": tuple(len(step.lessons) for step in steps)}
        growth = Figures(
            title="Expansion", note="How many experts there are after each domain.", steps=tuple(domains), series=counts
        )
        experts = self.experts(job)
        torch.manual_seed(job.seed("pictures"))
        samples = {title: expert.sample(PICTURES) for title, expert in zip(titles, experts, strict=True)}
        return [*scores, growth, Gallery("Samples of each expert", "Decoded from the prior.", samples)]
