"""Settings of the joint pipeline: the compressive ones, the lifelong ones and the pool between them."""

from pydantic import Field

from trainables.compressive.settings import CompressiveSettings
from trainables.frozen import Whole
from trainables.lifelong.settings import RECIPES, SYMBOLS, ExpansionSettings, LifelongSettings, VaeSettings

_FEW_LABELS: dict[str, object] = {"labelled_fraction": 0.1}


class JointSettings(CompressiveSettings):
    recipes = {
        name: {**CompressiveSettings.recipes[name], **recipe, **_FEW_LABELS, "pool": 36_000}
        for name, recipe in RECIPES.items()
    } | {"quick": _FEW_LABELS}
    symbols = CompressiveSettings.symbols | SYMBOLS
    threshold_key = LifelongSettings.threshold_key
    default_domains = LifelongSettings.default_domains

    pool: Whole = Field(1000, ge=1, le=10_000_000)
    """How many images joint samples from the experts, as its unlabelled set."""
    lifelong: ExpansionSettings = ExpansionSettings()
    vae: VaeSettings = VaeSettings()
