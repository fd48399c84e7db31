"""Settings of the compressive methods. The defaults are the ``quick`` recipe."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from trainables.compressive.measurement import shapes_under, spelt, written
from trainables.data.dataset import Dataset
from trainables.frozen import Frozen, Real, Whole
from trainables.settings import Epochs, ImportPath, Schedule, Settings

_CAPACITIES = {"p": "P", "pstar": "Pstar", "p*": "Pstar"}
Capacity = Annotated[Literal["P", "Pstar"], BeforeValidator(lambda text: _CAPACITIES.get(str(text).lower(), text))]
Width = Annotated[Real, Field(gt=0, le=16)]


class ClassifierSettings(Schedule):
    epochs: Epochs = 4
    width: Width = 0.17
    """A multiplier on the widths of the task network N; 1 is the paper's."""
    strided: bool = True
    """Give signals of 17 to 32 pixels the strided first layer that the paper keeps for larger ones: 4× less work."""
    network: ImportPath | None = None
    """Your own task network, as package.module:function. It is called with (channels-first shape, outputs)."""


class AutoencoderSettings(Schedule):
    epochs: Epochs = 4
    width: Width = 0.25
    """A multiplier on the widths of the encoder and the decoder; 1 is the paper's."""


class TeacherSettings(Schedule):
    epochs: Epochs = 6
    capacity: Capacity = "P"
    """P, or the deeper Pstar (P* is accepted too). It sets the depth of the student's decoder as well."""
    width: Width = 1
    """A multiplier on the teacher's encoder alone."""


class SensingSettings(Schedule):
    epochs: Epochs = 3
    transfer: bool = True
    """Whether the student's sensor learns the teacher's measurements (the paper's stage 1)."""


class SynthesisSettings(Schedule):
    epochs: Epochs = 4
    transfer: bool = True
    """Whether the student learns the teacher's features (stage 2). Without it the decoder starts at random."""


class DistilSettings(Schedule):
    epochs: Epochs = 12
    weight: Real = Field(1, ge=0)
    """λ, the weight of the distillation loss. 0 turns the last transfer off."""
    untaught_start: Literal["teacher", "random"] = "teacher"
    """Where the task network starts when all three transfers are off."""


class SelfLabelSettings(Frozen):
    confidence: Real = Field(0.9, gt=0, le=1)
    """ρ: the probability from which the teacher's prediction becomes a label."""
    round_epochs: Epochs = 10
    """T: epochs between two rounds of labelling."""
    rounds: Whole = Field(3, ge=1, le=1000)
    """The most rounds."""


def _each(stages: str, **values: object) -> dict[str, object]:
    return {f"{stage}.{name}": value for stage in stages.split() for name, value in values.items()}


_ALL = "classifier autoencoder teacher sensing synthesis distil finetune"
_FULL_SIZE = {"classifier.width": 1, "autoencoder.width": 1, "classifier.strided": False, "shift": 0.1}
_FAST = (
    _FULL_SIZE
    | _each(_ALL, epochs=16, batch=128, rate=0.003)
    | _each("autoencoder synthesis", epochs=8)
    | {"sensing.epochs": 2, "sensing.rate": 0.01, "distil.epochs": 32, "finetune.epochs": 32}
    | {"self_label.round_epochs": 8, "self_label.rounds": 6}
)
_PAPER = (
    _FULL_SIZE
    | _each(_ALL, epochs=160, batch=32, rate=0.001, decay="steps", max_norm=6)
    | _each("sensing synthesis", epochs=130, decay="early_steps")
    | _each("classifier finetune", max_norm=0, weight_decay=2e-4)
    | {"self_label.round_epochs": 40, "self_label.rounds": 20, "epoch_steps": 0}
)


class CompressiveSettings(Settings):
    recipes = {"fast": _FAST, "paper": _PAPER}  # noqa: RUF012 (a ClassVar of the base)
    contrasts: ClassVar[tuple[str, ...]] = ("method", "teacher.capacity")
    symbols = {  # noqa: RUF012
        "method": "",
        "measurement": "",
        "teacher.capacity": "",
        "teacher.width": "w",
        "distil.weight": "λ",
        "self_label.confidence": "ρ",
        "self_label.round_epochs": "T",
        "sensing.transfer": "E",
        "synthesis.transfer": "D",
        "distil.untaught_start": "N:",
    }

    measurement: Annotated[str, BeforeValidator(spelt)] = "1%"
    """What the sensor measures: a shape such as 6x6x1, a share of the signal, or at_most(36) to search shapes."""
    labelled_fraction: Real = Field(1, gt=0, le=1)
    """The share of the training labels that is kept. For joint the default is 0.1."""
    shift: Real = Field(0.04, ge=0, le=0.5)
    """The largest random shift in training, as a share of each side."""
    epoch_steps: Whole = Field(16, ge=0, le=100_000)
    """An epoch goes through small data as often as fits into this many steps; 0 for once."""
    regression_loss: Literal["squared", "absolute"] = "squared"
    """The error that regression minimises, in both loss terms."""
    cuda_graphs: bool | None = None
    """On a GPU, record a training step once and replay it. By default it is on, unless the network is your own."""
    classifier: ClassifierSettings = ClassifierSettings()
    autoencoder: AutoencoderSettings = AutoencoderSettings()
    teacher: TeacherSettings = TeacherSettings()
    self_label: SelfLabelSettings = SelfLabelSettings()
    sensing: SensingSettings = SensingSettings()
    synthesis: SynthesisSettings = SynthesisSettings()
    distil: DistilSettings = DistilSettings()
    finetune: Schedule = Schedule(epochs=12)

    def alternatives(self, data: Dataset) -> dict[str, list[str]]:
        shapes = shapes_under(self.measurement, data.shape)
        return {"measurement": [written(shape) for shape in shapes]} if shapes else {}
