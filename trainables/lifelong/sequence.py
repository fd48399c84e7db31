"""What all lifelong methods share: one stage that learns each domain, and one that then scores them all."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from trainables.batches import Batch, Signals
from trainables.exhibit import Exhibit, Figures
from trainables.job import Job
from trainables.lifelong.galleries import interpolations, reconstructions
from trainables.lifelong.networks import Architecture, Vae
from trainables.lifelong.quality import MEASURES, losses, qualities
from trainables.loop import fit, part, size
from trainables.settings import Schedule
from trainables.stage import Output, Stage, Training


@dataclass(frozen=True)
class Learn(Stage):
    """One domain. Its setup holds that domain's data alone, so it cannot train on an earlier one's."""

    kind = "domain"
    previous: "Learn | None"
    architecture: Architecture
    schedule: Schedule

    @property
    def sequence(self) -> list["Learn"]:
        """The stages of all domains so far, this one last."""
        return [*self.previous.sequence, self] if self.previous else [self]

    def student(self, job: Job) -> Vae:
        return self.vae(job, "student", self)

    def teacher(self, job: Job) -> nn.Module | None:
        """All that is kept beside the student, if it can reconstruct images."""
        return None

    def sizes(self, job: Job) -> dict[str, float]:
        return {}

    def samplers(self, job: Job) -> dict[str, nn.Module]:
        """Networks from a standard normal latent vector to the teacher's samples."""
        return {}

    def score(self, job: Job, network: nn.Module, signals: Signals) -> float:
        return statistics.fmean(losses(job, network, signals))

    def vae(self, job: Job, name: str, trained: "Learn | None") -> Vae:
        return restored(job, name, lambda: Vae(self.architecture), trained)

    def fit(self, job: Job, networks: dict[str, nn.Module], *steps: Callable[[Batch], Tensor]) -> Training:
        """The last epoch is kept: choosing one would need the earlier domains."""
        together, student = nn.ModuleDict(networks), networks["student"]
        yield from fit(job, together, self.schedule, *steps, error=lambda: job.score(student), keep_last=True)
        return Output(together.state_dict())


@dataclass(frozen=True)
class Assess(Stage):
    """Every domain's validation split after every domain. It trains nothing, and its curve has a row per domain."""

    kind = "assess"
    last: Learn

    def train(self, job: Job) -> Training:
        yield from ()
        steps, networks = self.last.sequence, self.networks(job)
        table = [qualities(job, step.student(job), job.validation) for step in steps]
        for row in table:
            job.curve.append({"score": statistics.fmean(each["sl"] for each in row)} | by_domain(row))
        metrics = {"score": job.curve[-1]["score"], "student_size": size(networks["student"])} | summary(table)
        if "teacher" in networks:
            metrics["teacher_score"] = job.score(networks["teacher"])
        return Output({}, metrics | self.last.sizes(job))

    def networks(self, job: Job) -> dict[str, nn.Module]:
        teacher = self.last.teacher(job)
        return {"student": self.last.student(job)} | ({} if teacher is None else {"teacher": teacher})

    def score(self, job: Job, network: nn.Module, signals: Signals) -> float:
        return self.last.score(job, network, signals)

    def exhibits(self, job: Job, domains: Sequence[str]) -> list[Exhibit]:
        curve, student = job.manifests[self.key].curve, self.last.student(job).eval()
        after = tuple(f"after {name}" for name in domains) if len(curve) == len(domains) else ("at the end",)
        tables: list[Exhibit] = [
            Figures(
                title=f"{measure.upper()} of each domain",
                note=f"On validation images. {'Lower' if measure == 'sl' else 'Higher'} is better.",
                steps=after,
                series={name: tuple(row[f"{measure}_{n}"] for row in curve) for n, name in enumerate(domains, 1)},
            )
            for measure in MEASURES
        ]
        return [*tables, *(show(student, job.validation, domains) for show in (reconstructions, interpolations))]


def restored[Network: nn.Module](job: Job, name: str, make: Callable[[], Network], trained: Stage | None) -> Network:
    """A new network, or the one that a stage stored under this name."""
    network = job.build(name, make)
    if trained:
        network.load_state_dict(part(name, job.tensors(trained)))
    return network


def by_domain(row: Sequence[dict[str, float]]) -> dict[str, float]:
    return {f"{measure}_{number}": each[measure] for measure in MEASURES for number, each in enumerate(row, 1)}


def summary(table: Sequence[Sequence[dict[str, float]]]) -> dict[str, float]:
    """From each domain's measures after each step. Forgetting is the mean rise of SL since a domain was learnt."""
    means = {measure: statistics.fmean(each[measure] for each in table[-1]) for measure in ("ssim", "psnr")}
    rises = [table[-1][number]["sl"] - row[number]["sl"] for number, row in enumerate(table[:-1])]
    return means | ({"forgetting": statistics.fmean(rises)} if rises else {})
