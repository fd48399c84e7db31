"""From searched values to stages. What a key affects is found by changing it, so no method is known by name."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import torch

from mclsearch.config.keys import Value, flattened
from mclsearch.config.ranges import EVERY, Choice, Interval, Range
from mclsearch.config.request import Params, Request
from mclsearch.search.record import Definition
from trainables.code import code_digest
from trainables.data.dataset import Dataset
from trainables.errors import InputError
from trainables.frozen import digest
from trainables.method import Method
from trainables.methods import method_named
from trainables.stage import Precision, Setup, Stage

Effect = Literal["none", "last stage", "upstream"]
_MOST_CHECKED = 64
"""Values of one key that are tried out before the search starts."""
_MOST_INTERVALS = 1024


class Space:
    def __init__(self, request: Request[Any], data: Dataset, precision: Precision, reuse: bool = True) -> None:
        for name, values in request.settings({}).alternatives(data).items():
            fixed = {key: value for key, value in request.fixed.items() if key != name}
            request = replace(request, fixed=fixed, ranges=request.ranges | {name: Choice(values=tuple(values))})
        self.request, self.ranges, self.data, self.reuse = request, dict(request.ranges), data, reuse
        self.setup = Setup(
            data=data, rows=data.train, labelled=data.train, seed=request.options.seed, precision=precision
        )
        self.first: Params = {name: values.examples[0] for name, values in self.ranges.items()}
        self.metric = self.method(self.first).metric(data)
        self.threshold_key: str | None = None
        """The searched key that acts only through decisions."""
        self.positions = 1
        """The most intervals that its range can fall into."""
        if (key := request.kind.threshold_key) and request.fixed.get(key) is None:
            self._search_threshold(key)

    @property
    def axes(self) -> dict[str, Range]:
        """What a sampler draws: the ranges, but for a threshold a position among its intervals."""
        position = Interval(low=0, high=self.positions - 1, log=False)
        return self.ranges | ({self.threshold_key: position} if self.threshold_key else {})

    @property
    def size(self) -> float:
        return math.prod(math.inf if (points := axis.points) is None else len(points) for axis in self.axes.values())

    def method(self, params: Mapping[str, Value]) -> Method:
        return method_named(self.request.settings(params).method)

    def stage(self, params: Mapping[str, Value], **changes: object) -> Stage:
        """A candidate's last stage, with ``changes`` to the setup."""
        settings = self.request.settings(params)
        return method_named(settings.method).pipeline(settings, self.setup.but(**changes))

    def planned(self, params: Mapping[str, Value], seed: int | None = None) -> Stage:
        """The stage to train: without reuse, salted so that no other candidate has any of its keys."""
        salt = "" if self.reuse else self.stage(params).key
        return self.stage(params, salt=salt, seed=self.setup.seed if seed is None else seed)

    def effect(self, params: Params, name: str) -> Effect:
        """What changing one searched value retrains."""
        stage = self.stage(params)
        for value in [value for value in self.ranges[name].examples if value != params[name]][:4]:
            try:
                other = self.stage(params | {name: value})
            except InputError:
                return "upstream"
            if other.key != stage.key:
                return "last stage" if family(other) == family(stage) else "upstream"
        return "none" if len(self.ranges[name].examples) > 1 else "upstream"

    def read(self, params: Params) -> Params:
        """Without the keys that this candidate does not read."""
        kept = {name: value for name, value in params.items() if self.effect(params, name) != "none"}
        return kept if self.stage(kept).key == self.stage(params).key else params

    def label(self, params: Params) -> str:
        symbols = self.request.kind.symbols
        words = [_word(symbols.get(name, f"{name}="), value) for name, value in params.items()]
        return " ".join(words) or self.request.settings(params).method

    def checked(self) -> Definition:
        """Try every value with every method, so that what cannot work is refused before anything is trained."""
        starts = self._starts
        points = starts + [
            start | {name: value}
            for start in starts
            for name, values in self.ranges.items()
            for value in (*values.examples[1:_MOST_CHECKED], values.examples[-1])
        ]
        stages = [stage for point in points for stage in self.stage(point).lineage.values()]
        for name in self.ranges:
            if all(self.effect(point, name) == "none" for point in points):
                raise InputError(
                    f"{name} is searched, but no candidate reads it with method={'/'.join(self._methods(starts))} and "
                    f"these settings. Give it one value ({name}={self.first[name]}), or choose a method that reads it."
                )
        pipelines = {self.method(start).pipeline.__module__ for start in starts}
        settings = flattened(self.request.settings({}).model_dump())
        return Definition(
            code=digest(sorted({stage.code for stage in stages} | {code_digest((name,)) for name in pipelines})),
            torch=str(torch.__version__),
            data=self.data,
            seed=self.setup.seed,
            precision=self.setup.precision,
            reuse=self.reuse,
            settings={name: value for name, value in settings.items() if name not in self.ranges},
            ranges=self.ranges,
        )

    @property
    def _starts(self) -> list[Params]:
        methods = self.ranges["method"].examples if "method" in self.ranges else ()
        return [self.first | {"method": method} for method in methods] or [self.first]

    def _search_threshold(self, name: str) -> None:
        if decisions := max(len(self.stage(start).open_decisions) for start in self._starts):
            values = self.ranges.get(name, EVERY)
            if None in values.examples:
                raise InputError(f"{name}=auto tries every threshold, so it cannot be one of several. Give it alone.")
            self.ranges[name], self.first[name], self.threshold_key = values, values.examples[0], name
            fixed = {key: value for key, value in self.request.fixed.items() if key != name}
            self.request = replace(self.request, fixed=fixed)
            self.positions = min(2**decisions, len(values.points or range(_MOST_INTERVALS)), _MOST_INTERVALS)

    def _methods(self, points: list[Params]) -> list[str]:
        return [self.request.settings(point).method for point in points]


def family(stage: Stage) -> tuple[str, ...]:
    """What siblings have in common: all but their last stage."""
    return (type(stage).__qualname__, *(parent.key for parent in stage.parents))


def _word(symbol: str, value: Value) -> str:
    if isinstance(value, bool):
        return f"{symbol}{str(value).lower()}" if symbol.endswith("=") else f"{'+' if value else '−'}{symbol}"
    return f"{symbol}{float(f'{value:.3g}'):g}" if isinstance(value, float) else f"{symbol}{value}"
