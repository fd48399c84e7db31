import numpy as np
import pytest
from scipy import stats

from mclsearch.search.record import Candidate
from mclsearch.search.verdict import decide
from trainables.metric import Metric

ACCURACY = Metric(name="accuracy", maximise=True)


def verdict(scores, sizes=(1, 1, 1, 1), metric=ACCURACY):
    finalists = [
        Candidate(number=n, params={}, label=f"c{n}", metrics={"student_size": sizes[n]}) for n in range(len(scores))
    ]
    return decide(finalists, dict(enumerate(scores)), range(max(map(len, scores))), metric)


@pytest.mark.parametrize(("finalists", "seeds"), [(2, 3), (3, 3), (4, 5)])
@pytest.mark.parametrize("shared_teacher", [0, 3])
def test_equal_finalists_give_a_winner_at_most_one_time_in_twenty(finalists, seeds, shared_teacher):
    generator, trials = np.random.default_rng(0), 4000
    scores = generator.normal(size=(trials, finalists, seeds)) + 2 * generator.normal(size=(trials, 1, seeds))
    scores[:, :2] += shared_teacher * generator.normal(size=(trials, 1, seeds))
    winners = sum(not verdict(each.tolist()).tie for each in scores)
    assert stats.binomtest(winners, trials, 0.05, alternative="greater").pvalue > 0.01


def test_the_interval_is_the_paired_t_interval():
    first, second = [0.91, 0.95, 0.93], [0.90, 0.938, 0.919]
    found = verdict([second, first])
    assert found.interval == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval(0.95)))
    assert (found.winner, found.tie) == (1, False)
    assert found.sentence.startswith("c1 wins")


def test_a_tie_goes_to_the_smallest_student_that_is_not_beaten():
    found = verdict([[0.90, 0.93, 0.91], [0.91, 0.90, 0.90], [0.50, 0.53, 0.51]], sizes=(3, 2, 1))
    assert (found.winner, found.tie) == (1, True)
    assert "tie" in found.sentence


def test_lower_is_better_for_an_error():
    assert verdict([[5, 6.1, 7], [1, 2, 3]], metric=Metric(name="rmse", maximise=False)).winner == 1


def test_one_seed_decides_nothing_and_a_failed_finalist_cannot_win():
    assert verdict([[0.9], [0.1]]).tie
    assert verdict([[], [0.1, 0.2]]).winner == 1
