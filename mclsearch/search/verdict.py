"""Whether one finalist is really the best, from scores on fresh paired seeds."""

import math
import statistics
from collections.abc import Mapping, Sequence

from scipy.special import stdtrit

from mclsearch.search.record import Candidate, Finalist, Verdict
from trainables.metric import Metric

FALSE_WINNERS = 0.05


def choose_finalists(contenders: Sequence[Candidate], contrasts: Sequence[str], count: int) -> list[Candidate]:
    """The best candidate for each value of the contrasted keys, then the next best, up to ``count``."""
    best: dict[tuple[str, object], int] = {}
    for candidate in contenders:
        for name in candidate.params.keys() & contrasts:
            best.setdefault((name, candidate.params[name]), candidate.number)
    chosen = {*best.values(), *(candidate.number for candidate in contenders[:1])}
    chosen |= set(
        [candidate.number for candidate in contenders if candidate.number not in chosen][: max(0, count - len(chosen))]
    )
    return [candidate for candidate in contenders if candidate.number in chosen]


def decide(
    finalists: Sequence[Candidate], scores: Mapping[int, Sequence[float]], seeds: Sequence[int], metric: Metric
) -> Verdict | None:
    """The leader wins only if it beats every rival in a one-sided paired t-test at 5% / finalists.

    Each of k equal finalists then wins at most 5% / k of the time, however their scores are correlated.
    """
    results = tuple(Finalist(number=each.number, scores=tuple(scores[each.number])) for each in finalists)
    means = {result.number: result.mean for result in results if result.mean is not None}
    standing = sorted(
        (each for each in finalists if each.number in means), key=lambda c: -metric.sign * means[c.number]
    )
    if not standing:
        return None
    leader, *rivals = standing
    level = FALSE_WINNERS / len(standing)

    def lead(rival: Candidate) -> tuple[float, float]:
        gaps = [metric.sign * (a - b) for a, b in zip(scores[leader.number], scores[rival.number], strict=True)]
        if len(gaps) == 1:
            return gaps[0], math.inf
        error = statistics.stdev(gaps) / math.sqrt(len(gaps))
        return statistics.fmean(gaps), float(stdtrit(len(gaps) - 1, 1 - level)) * error

    leads = {rival.number: lead(rival) for rival in rivals}
    tied = [rival for rival in rivals if leads[rival.number][0] <= leads[rival.number][1]]
    winner = min([leader, *tied], key=lambda candidate: candidate.metrics.get("student_size", 0))
    over = f"over {len(seeds)} fresh seed{'s' * (len(seeds) > 1)}"
    result = f"{metric.name} {metric.shown(means[winner.number])}"
    interval = None
    if not rivals:
        sentence = f"{winner.label} has no rival, and reaches {result} {over}."
    else:
        closest = (tied or rivals)[0]
        gap, margin = leads[closest.number]
        interval = (gap - margin, gap + margin) if math.isfinite(margin) else None
        bounds = " to ".join(map(metric.shown, interval or ()))
        spread = f"{1 - 2 * level:.0%} interval {bounds}" if interval else "one seed gives no interval"
        margin_text = f"{closest.label} by {metric.shown(gap)} ({spread}) {over}"
        if tied:
            reason = "the smaller student" if winner is not leader else "the leader, as no tied student is smaller"
            sentence = f"A tie: {leader.label} leads {margin_text}, so {winner.label} is chosen ({reason}; {result})."
        else:
            sentence = f"{leader.label} wins with {result}, ahead of {margin_text}."
    return Verdict(
        winner=winner.number,
        tie=bool(tied),
        sentence=sentence,
        interval=interval,
        seeds=tuple(seeds),
        finalists=results,
    )
