"""What the user asked for: a command's options, fixed settings and ranges, all validated."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mclsearch.config.keys import Key, Value, built, keys_of, unknown
from mclsearch.config.options import Subject, TrainingOptions, TuneOptions
from mclsearch.config.ranges import Choice, Interval, Range, is_range, value_or_range
from mclsearch.config.reading import Given, read_file, space_file
from trainables import code
from trainables.errors import InputError
from trainables.frozen import Frozen
from trainables.methods import settings_of
from trainables.settings import Settings

Params = dict[str, Value]
_DATA_KEYS = {"data", "domains"}


@dataclass(frozen=True)
class Request[Options: TrainingOptions]:
    options: Options
    kind: type[Settings]
    own: Params
    """The subject's keys that the user set: the data, the recipe and so on."""
    fixed: Params
    """The method's settings that the user set to one value."""
    ranges: dict[str, Range]

    def settings(self, params: Mapping[str, Value]) -> Settings:
        """Defaults, then the recipe, then ``epochs`` for every stage, then the user's own values."""
        chosen = self.fixed | dict(params)
        each = {name: chosen.get("epochs") for name in keys_of(self.kind) if name.endswith(".epochs")}
        recipe = self.kind.recipes.get(self.options.recipe, {})
        return built(self.kind, {**recipe, **(each if chosen.get("epochs") else {}), **chosen})


def parse[Model: Frozen](model: type[Model], given: Mapping[str, object]) -> Model:
    """The options of a command that trains nothing."""
    keys = keys_of(model)
    if strange := [name for name in given if name not in keys]:
        raise unknown(strange[0], keys)
    _one_kind_of_data(given)
    return built(model, {name: keys[name].validated(value) for name, value in given.items()})


def tune_request(given: Mapping[str, object]) -> Request[TuneOptions]:
    space = keys_of(TuneOptions)["space"].validated(given.get("space"))
    if space is None:
        alone = request(TuneOptions, Given(), given)
        if alone.ranges or alone.kind.threshold_key or str(alone.fixed.get("measurement")).startswith("at_most"):
            return alone
    file = read_file(space_file(space or "teacher_capacity"))
    file.pop("search", None)  # A best.yaml is a fine start for a space.
    return request(TuneOptions, file, {**given, "space": space or "teacher_capacity"})


def request[Options: TrainingOptions](
    model: type[Options], file: Given, given: Mapping[str, object]
) -> Request[Options]:
    """The command line over the file."""
    code.forget()
    # One number of epochs on the command line is a smoke run, so it overrules the file's per-stage epochs too.
    merged = {name: value for name, value in file.items() if not ("epochs" in given and name.endswith(".epochs"))}
    if given.keys() & _DATA_KEYS:
        merged = {name: value for name, value in merged.items() if name not in _DATA_KEYS}
    merged |= given
    places = {name: place for name, place in file.places.items() if name not in given}
    with _at(places.get("method")):
        kind = _settings_class(merged.get("method", keys_of(Settings)["method"].default))
    option_keys, setting_keys = keys_of(model), keys_of(kind)

    options: Params = {}
    fixed: Params = {}
    ranges: dict[str, Range] = {}
    for name, value in merged.items():
        with _at(places.get(name)):
            if name in option_keys:
                options[name] = _option(option_keys[name], value)
            elif name not in setting_keys:
                raise unknown(name, option_keys | setting_keys)
            elif isinstance(parsed := value_or_range(setting_keys[name], value), Choice | Interval):
                ranges[name] = parsed
            else:
                fixed[name] = parsed
    _one_kind_of_data(options)
    if isinstance(methods := ranges.get("method"), Choice):
        fixed = _recipe_differences(kind, methods, str(options.get("recipe", "quick")), ranges) | fixed
    if kind.default_domains and not options.get("domains"):
        if data := options.get("data"):
            raise InputError(f"This method learns from several domains. Write, say, domains={data},{data}:invert.")
        options["domains"] = option_keys["domains"].validated(kind.default_domains)
    own = {name: value for name, value in options.items() if name in keys_of(Subject)}
    ordered = {name: ranges[name] for name in setting_keys if name in ranges}
    return Request(built(model, options), kind, own, fixed, ordered)


def _recipe_differences(kind: type[Settings], methods: Choice, recipe: str, ranges: Collection[str]) -> Params:
    """What a method gets from this search's recipe and not from its own. Its best.yaml must say so."""
    return {
        name: keys_of(kind)[name].validated(value)
        for other in map(settings_of, map(str, methods.values))
        for name, value in kind.recipes.get(recipe, {}).items()
        if name in keys_of(other) and name not in ranges and other.recipes.get(recipe, {}).get(name) != value
    }


def _one_kind_of_data(given: Mapping[str, object]) -> None:
    if all(map(given.get, _DATA_KEYS)):
        raise InputError("data and domains are both given. Keep data for one data set, or domains for several.")


def _option(key: Key, value: object) -> Value:
    if is_range(value) and key.name != "name" and not Path(str(value)[:200]).exists():
        raise InputError(
            f"{key.name} cannot be searched, since scores would not compare. Run one search for each value."
        )
    return key.validated(value)


def _settings_class(method: object) -> type[Settings]:
    parsed = value_or_range(keys_of(Settings)["method"], method)
    names = parsed.examples if isinstance(parsed, Choice | Interval) else (parsed,)
    kinds = {settings_of(str(name)) for name in names}
    widest = max(kinds, key=lambda kind: len(kind.__mro__))
    if not all(issubclass(widest, kind) for kind in kinds):
        raise InputError(f"method={method} mixes methods with different settings. Run one search for each.")
    return widest


@contextmanager
def _at(place: str | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None
