"""Settings of the lifelong methods. The defaults are the ``quick`` recipe."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from trainables.frozen import Frozen, Real, Whole
from trainables.settings import Epochs, Schedule, Settings


def _auto(value: object) -> object:
    return None if str(value).strip().lower() == "auto" else value


class VaeSettings(Schedule):
    epochs: Epochs = 6
    rate: Real = Field(0.01, gt=0)
    beta2: Real = Field(0.95, ge=0, lt=1)
    width: Real = Field(0.125, gt=0, le=16)
    """A multiplier on the widths of the student and of each expert; 1 is the paper's."""
    latent: Whole = Field(32, ge=1, le=4096)
    """The size of the latent vector."""


class ExpansionSettings(Frozen):
    threshold: Annotated[Annotated[Real, Field(ge=0)] | None, BeforeValidator(_auto)] = None
    """Add an expert if none scores this low on the new domain. By default (auto) every distinct outcome is tried."""
    similarity: Literal["elbo", "cosine"] = "elbo"
    """How the student scores an expert against a new domain: elbo (Eq. 7) or cosine (Eq. 5)."""
    eta: Real = Field(0.001, ge=0)
    """η, the weight of the KL from an expert's posterior to the student's."""
    size_limit: Annotated[Whole, Field(ge=1)] | None = None
    """The most parameters in all experts together. Where one more would pass it, an expert is reused."""


_FULL_SIZE: dict[str, object] = {"vae.width": 1, "vae.latent": 100}
RECIPES: dict[str, dict[str, object]] = {
    "fast": _FULL_SIZE | {"vae.epochs": 10, "vae.batch": 128, "vae.rate": 0.001},
    "paper": _FULL_SIZE
    | {"vae.epochs": 20, "vae.decay": "none"}
    | {"vae.rate": 2e-4, "vae.beta1": 0.5, "vae.beta2": 0.999},
}
_GAN_RECIPES: dict[str, dict[str, object]] = {
    "fast": {"gan.epochs": 10, "gan.rate": 5e-4},
    "paper": {"gan.epochs": 20, "gan.rate": 2e-4, "gan.decay": "none"},
}
SYMBOLS = {"method": "", "lifelong.threshold": "h", "lifelong.similarity": "", "lifelong.eta": "η"}


class LifelongSettings(Settings):
    recipes = {name: recipe | _GAN_RECIPES[name] for name, recipe in RECIPES.items()}  # noqa: RUF012 (a ClassVar)
    contrasts: ClassVar[tuple[str, ...]] = ("method",)
    symbols = SYMBOLS
    threshold_key = "lifelong.threshold"
    default_domains = "digits4"

    lifelong: ExpansionSettings = ExpansionSettings()
    vae: VaeSettings = VaeSettings()
    gan: Schedule = Schedule(epochs=6, rate=0.003, beta1=0.5, beta2=0.9)
