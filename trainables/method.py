"""What a method is: settings, and a plain function from them to stages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from trainables.data.dataset import Dataset
from trainables.metric import Metric, task_metric
from trainables.settings import Settings
from trainables.stage import Setup, Stage


@dataclass(frozen=True)
class Method:
    settings: type[Settings]
    pipeline: Callable[[Any, Setup], Stage]
    """Gives a candidate's last stage. It raises InputError for settings that do not suit the data."""
    metric: Callable[[Dataset], Metric] = task_metric
    control: bool = False
    """A control is listed for reference, and wins only among controls."""
    deployment: str | None = None
    """The import path of a Deployment that adds the method's own files and figures to a final model."""
