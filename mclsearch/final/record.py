"""OUT/models/NAME/metrics.json: what a final training found, and what it exported."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from mclsearch.config.request import Params
from mclsearch.files import read_versioned
from trainables.data.dataset import Dataset
from trainables.data.settings import DatasetSettings
from trainables.frozen import Frozen
from trainables.metric import Metric

FORMAT = 1
METRICS = "metrics.json"


class Scores(Frozen):
    score: float
    """The mean over seeds."""
    spread: float | None
    """The sample standard deviation, if there are several seeds."""
    median: float
    scores: tuple[float, ...]

    @classmethod
    def of(cls, scores: Sequence[float]) -> "Scores":
        spread = statistics.stdev(scores) if len(scores) > 1 else None
        return cls(
            score=statistics.fmean(scores), spread=spread, median=statistics.median(scores), scores=tuple(scores)
        )


class Exported(Frozen):
    """One network, in NAME.pt2. It takes float32 batches of any size."""

    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    parameters: int
    multiply_adds: int
    """For one input."""
    latency_ms: float
    """The median for one input, on one thread of the CPU that exported it."""


class FinalModel(Frozen):
    format: int = FORMAT
    metric: Metric
    search: str | None
    """The name of the search that chose its settings."""
    config: Params
    data: Dataset
    reading: DatasetSettings
    seeds: tuple[int, ...]
    exported_seed: int
    """The seed that was best on validation."""
    validation: Scores
    test: Scores
    teacher_test: Scores | None
    figures: dict[str, Scores]
    """The method's own figures on the test split, such as the score with quantised measurements."""
    networks: dict[str, Exported]
    """``student``; and, where the method has them, ``teacher`` and ``backend`` (measurements to prediction)."""
    plan: str
    """Identifies its settings, seeds, code and data, the test split included."""
    stages: tuple[str, ...]
    """The keys of the stages behind every seed."""
    versions: dict[str, str]


def read_model(folder: Path) -> FinalModel:
    damaged = f"{folder} holds no final model. Give a folder that mclsearch.train wrote."
    return read_versioned(folder / METRICS, FinalModel, FORMAT, damaged)


def models_in(out: Path) -> list[Path]:
    return sorted(file.parent for file in out.glob(f"models/*/{METRICS}") if not file.parent.name.startswith("."))
