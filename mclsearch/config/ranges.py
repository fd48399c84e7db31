"""Ranges, read from the grammar of Hydra's sweepers."""

import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from mclsearch.config.keys import Key, Value
from trainables.errors import InputError
from trainables.frozen import Frozen

MOST_CHOICES = 10_000
_MOST_NESTING = 8
_FUNCTION = re.compile(r"\s*(choice|range|interval|tag|int|float|sort|shuffle)\s*\(")
_FORMS = "Write choice(a,b), range(start,stop,step), interval(low,high) or tag(log,interval(low,high))."


class Choice(Frozen):
    values: tuple[Value, ...]

    @property
    def examples(self) -> tuple[Value, ...]:
        return self.values

    @property
    def points(self) -> Sequence[Value] | None:
        return self.values

    def __str__(self) -> str:
        return f"choice({','.join(map(str, self.values))})"


class Interval(Frozen):
    low: int | float
    high: int | float
    log: bool

    @property
    def examples(self) -> tuple[Value, ...]:
        return self.low, self.high

    @property
    def points(self) -> Sequence[Value] | None:
        """Every value, if they can be listed."""
        return range(self.low, int(self.high) + 1) if isinstance(self.low, int) else None

    def __str__(self) -> str:
        if self == EVERY:
            return "auto"
        return f"tag(log,interval({self.low},{self.high}))" if self.log else f"interval({self.low},{self.high})"


Range = Choice | Interval
EVERY = Interval(low=0.0, high=sys.float_info.max, log=False)
"""The range of a threshold that was given none."""


def is_range(value: object) -> bool:
    return isinstance(value, str) and bool(_FUNCTION.match(value))


def value_or_range(key: Key, given: object) -> Value | Range:
    """A value of the key's type if the text is one, so that ``6,6,1`` stays a shape; otherwise a range."""
    if not is_range(given):
        try:
            return key.validated(given)
        except InputError as error:
            if isinstance(given, list | tuple) or re.fullmatch(r"\[[^][]*\]", str(given)):
                raise InputError(f"{error} A list could be choices or bounds. {_FORMS}") from None
            if not (isinstance(given, str) and ("," in given or "(" in given)):
                raise
    return _range(key, str(given))


def _range(key: Key, text: str) -> Value | Range:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, RangeSweep
    from hydra.errors import HydraException

    def refused(reason: str) -> InputError:
        return InputError(f"{key.name}={text[:80]} is not a valid value or range: {reason}")

    if len(text) > 10 * MOST_CHOICES or text.count("(") > _MOST_NESTING or "[[" in text.replace(" ", ""):
        raise refused(f"it is too long or too deeply nested. {_FORMS}")
    try:
        sweep = OverridesParser.create().parse_override(f"key={text.replace('×', 'x').strip()}").value()
    except (HydraException, RecursionError):
        raise refused(f"it cannot be read. {_FORMS}") from None
    if not isinstance(sweep, ChoiceSweep | RangeSweep | IntervalSweep):
        return key.validated(_plain(sweep))
    if sweep.tags - ({"log"} if isinstance(sweep, IntervalSweep) else set()):
        raise refused("the only tag is log, on an interval.")

    if isinstance(sweep, IntervalSweep):
        low, high = key.validated(sweep.start), key.validated(sweep.end)
        if isinstance(low, bool) or not isinstance(low, int | float):
            raise refused("an interval needs a numeric key. Use choice(a,b).")
        if not low < high:
            raise refused("its first bound must be below its second.")
        if sweep.tags and low <= 0:
            raise refused("a log interval must start above 0.")
        return Interval(low=low, high=high, log=bool(sweep.tags))

    if isinstance(sweep, RangeSweep):
        start, stop, step = (Decimal(str(bound)) for bound in (sweep.start, sweep.stop, sweep.step))
        if not all(bound.is_finite() for bound in (start, stop, step)) or not step or (stop - start) / step <= 0:
            raise refused("it holds no value. The stop is left out, and the step must lead to it.")
        count = min(MOST_CHOICES + 1, int(((stop - start) / step).to_integral_value("ROUND_CEILING")))
        given: list[Any] = [float(start + index * step) for index in range(count)]
    else:
        given = [_plain(value) for value in sweep.list]
    if len(given) > MOST_CHOICES:
        raise refused(f"it holds over {MOST_CHOICES:,} values. Use interval(low,high).")
    return Choice(values=tuple(dict.fromkeys(map(key.validated, given))))


def _plain(value: object) -> object:
    return getattr(value, "text", value)
