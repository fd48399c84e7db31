"""What a candidate's score measures."""

from trainables.data.dataset import Dataset
from trainables.frozen import Frozen


class Metric(Frozen):
    name: str
    maximise: bool

    @property
    def sign(self) -> int:
        return 1 if self.maximise else -1

    def shown(self, value: float) -> str:
        return f"{value:.4f}" if self.name == "accuracy" else f"{value:.4g}"


def reconstruction_metric(data: Dataset) -> Metric:
    return Metric(name="SL", maximise=False)


def task_metric(data: Dataset) -> Metric:
    return Metric(name="accuracy", maximise=True) if data.classes else Metric(name="rmse", maximise=False)
