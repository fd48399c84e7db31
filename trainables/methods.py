"""The methods by name. Looking at the names and settings imports no torch."""

from typing import TYPE_CHECKING

from trainables.code import load
from trainables.compressive.settings import CompressiveSettings
from trainables.errors import InputError
from trainables.joint.settings import JointSettings
from trainables.lifelong.settings import LifelongSettings
from trainables.settings import Settings

if TYPE_CHECKING:
    from trainables.method import Method

BUILT_IN: dict[str, tuple[type[Settings], str]] = {
    name: (settings, f"trainables.{package}.pipelines:{name.upper()}")
    for settings, package, names in (
        (CompressiveSettings, "compressive", ("mclwp", "mclwp_s", "mcl", "mclwop", "random_sensing", "uncompressed")),
        (LifelongSettings, "lifelong", ("lkd", "lgm", "lts", "be_stu", "limix_stu", "finetuned_vae", "pooled_vae")),
        (JointSettings, "joint", ("joint",)),
    )
    for name in names
}


class _EveryKey(LifelongSettings, JointSettings):
    """For ``--help``."""


SETTINGS = (_EveryKey,)


def method_named(name: str) -> "Method":
    from trainables.method import Method

    if name not in BUILT_IN and ":" not in name:
        raise InputError(f"method={name} is unknown. Use {', '.join(BUILT_IN)}, or your own as package.module:NAME.")
    method = load(BUILT_IN[name][1] if name in BUILT_IN else name)
    if not isinstance(method, Method):
        raise InputError(f"method={name} is not a trainables.method.Method. See docs/architecture.md.")
    return method


def settings_of(name: str) -> type[Settings]:
    return BUILT_IN[name][0] if name in BUILT_IN else method_named(name).settings
