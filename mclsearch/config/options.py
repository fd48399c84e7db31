"""The keys of the commands, apart from the settings of a method."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from trainables.data.domain_list import domains_text
from trainables.data.settings import DatasetSettings
from trainables.frozen import Frozen, Real, Whole

_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _seconds(value: object) -> object:
    found = re.fullmatch(r"([0-9]+\.?[0-9]*) ?(s|m|min|h|d)", str(value))
    return float(found[1]) * _UNITS[found[2]] if found else value


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+=@()-]{0,99}", name) or name.endswith((" ", ".")):
        raise ValueError(
            "it names a folder: use up to 100 letters, digits, spaces and ._-+=@(), a letter or digit first"
        )
    return name


def _findable(text: str) -> str:
    try:
        Path(text).expanduser()
    except RuntimeError:
        raise ValueError("that is nobody's home folder; write ~/NAME for your own, or ./~NAME") from None
    return text


Seconds = Annotated[Real, BeforeValidator(_seconds), Field(gt=0)]
Name = Annotated[str, AfterValidator(_folder_name)]
Text = Annotated[
    str,
    BeforeValidator(lambda text: str(text) if isinstance(text, Path) else text),
    Field(min_length=1),
    AfterValidator(_findable),
]


class Out(Frozen):
    out: Text = "mlruns"
    """The output folder."""

    @property
    def folder(self) -> Path:
        return Path(self.out).expanduser().resolve()


class Places(Out):
    store: Text | None = None
    """Where stages are kept: a folder, or s3://bucket/prefix. By default OUT/store."""
    tracking: Text | None = None
    """An MLflow URI. By default the SQLite file OUT/mlflow.db."""

    @property
    def store_location(self) -> str:
        return self.store or str(self.folder / "store")


class Resources(Frozen):
    cpu: Whole = Field(1, ge=1)
    """CPUs, and so threads, per stage."""
    gpu: Real | None = Field(None, ge=0, le=1)
    """The share of a GPU per stage. By default, where there are GPUs, what its measured memory needs."""


class Compute(Frozen):
    cluster: Text | None = None
    """The address of a Ray cluster. By default a private Ray starts on this machine (docs/cluster.md)."""
    wait: Seconds | None = None
    """How long a cluster with no node that fits a stage gets to add one, such as 15m. By default it is refused."""
    resources: Resources = Resources()
    parallel: Whole | None = Field(None, ge=1)
    """Stages at once. By default as many as fit."""


class Data(Frozen):
    data: Text = "mnist5k"
    """A known name, or a path (docs/data.md)."""
    domains: Annotated[str | None, BeforeValidator(lambda value: None if value is None else domains_text(value))] = None
    """In place of data: digits4 (the default of lkd and joint), msfir, cccssm, or a list such as a,a:invert,b."""
    dataset: DatasetSettings = DatasetSettings()


class CheckOptions(Out, Data):
    pass


class Subject(Data):
    recipe: Literal["quick", "fast", "paper"] = "quick"
    """quick (narrow networks, minutes on a laptop), fast (full size, for a GPU) or paper."""
    seed: Whole = Field(0, ge=0, lt=2**31)
    """The seed of training and sampling. It never moves the data split."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is bfloat16 where the hardware gains by it, except for recipe=paper."""


class TrainingOptions(Compute, Places, Subject):
    name: Name | None = None
    """Names the result's folder. By default it comes from the settings."""


class TuneOptions(TrainingOptions):
    space: Text | None = None
    """A shipped space or a YAML file. By default teacher_capacity, unless you give ranges yourself."""
    candidates: Whole | None = Field(None, ge=1, le=100_000)
    """Distinct candidates to try, pruned and failed ones included. By default 24, or the whole grid."""
    timeout: Seconds | None = None
    """Wall time, in seconds or as 30m, 2h, 1d."""
    sampler: Literal["tpe", "random", "grid", "gp"] = "tpe"
    """tpe, random, grid or gp."""
    pruner: Literal["halving", "hyperband", "median", "none"] = "halving"
    """halving (successive halving), hyperband, median or none."""
    confirm: Whole = Field(3, ge=0, le=100)
    """Fresh seeds on which the finalists are retrained; 0 for none."""
    finalists: Whole = Field(3, ge=2, le=100)
    """The fewest candidates to confirm. The best of each capacity and method is always among them."""
    reuse: bool = True
    """false shares no stage between candidates, for comparison."""
    dry_run: bool = False
    """Show the stages, what is stored already and the likely cost, and store nothing."""


class TrainOptions(TrainingOptions):
    config: Text | None = None
    """A best.yaml, a search's name or an MLflow run id. Leave it out to train from plain keys."""
    seeds: Whole = Field(3, ge=1, le=100)
    """How many seeds. They are fresh ones, unless you give seed=, from which they then count up."""
    search: Name | None = None
    """The search that the model links back to. best.yaml sets it."""
