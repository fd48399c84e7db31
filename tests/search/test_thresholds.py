"""The exact threshold search, on a simulated clock with made-up similarity scores."""

import random
from itertools import pairwise

import pytest

from mclsearch.search.search import Search
from mclsearch.search.simulation import Simulation
from trainables.errors import InputError
from trainables.job import as_decided


class Scored(Simulation):
    """A comparison's scores depend on its key alone, as real ones do."""

    def _manifest(self, stage, scores):
        draw = random.Random(stage.key).random
        metrics = {f"{name}_{n}": scale * draw() for name, scale in (("elbo", 500), ("cosine", 2)) for n in range(1, 6)}
        return super()._manifest(stage, scores).model_copy(update={"metrics": metrics | {"score": scores[-1]}})


@pytest.fixture
def simulate(prepare, tiny):
    def simulate(*keys, earlier=(), stored=None, recall=lambda key: None):
        domains = f"domains={tiny},{tiny}:invert,{tiny}:rotate,{tiny}:mirror,{tiny}:rotate45"
        space, _ = prepare("method=lkd", domains, "sampler=grid", "confirm=0", *keys)
        space.checked()
        scores = lambda stage: [random.Random(stage.key).random()]  # noqa: E731
        simulation = Scored(2, lambda stage: 1.0, scores, lambda key, parents: (stored or {}).get(key))
        search = Search(space, space.request.options, simulation.scheduler, earlier, recall=recall)
        simulation.run()
        return search, simulation

    return simulate


def last_keys(search):
    return [candidate.stages[-1].key for candidate in search.candidates]


@pytest.mark.parametrize("seed", range(4))
def test_the_intervals_cover_every_threshold_and_each_is_tried_once(simulate, seed):
    search, simulation = simulate(f"seed={seed}")
    spans = sorted(search.admission.spans, key=lambda span: span.low)
    assert (spans[0].low, spans[-1].high) == (0, None)
    assert all(first.high == second.low for first, second in pairwise(spans))
    assert [candidate.params["lifelong.threshold"] for candidate in search.candidates] == [each.value for each in spans]
    assert len(set(last_keys(search))) == len(spans) > 1
    for span, key in zip(spans, last_keys(search), strict=True):
        high = span.high or 3 * span.low
        assert span.value == pytest.approx((span.low + high) / 2, abs=(high - span.low) / 100)
        for threshold in (span.low, high * (1 - 1e-12)):
            stage = search.space.stage({"lifelong.threshold": threshold})
            assert as_decided(stage, simulation.scheduler.manifests).key == key


def test_fifty_thresholds_cost_the_stages_of_their_distinct_paths(simulate):
    search, simulation = simulate("lifelong.threshold=range(0,500,10)")
    stages = [search.space.stage({"lifelong.threshold": value}) for value in range(0, 500, 10)]
    paths = {each.key: each for stage in stages for each in [as_decided(stage, simulation.scheduler.manifests)]}
    assert sorted(last_keys(search)) == sorted(paths)
    assert len(paths) < 10
    assert sorted(stage.key for stage in simulation.started) == sorted({k for p in paths.values() for k in p.lineage})
    assert all(candidate.params["lifelong.threshold"] % 10 == 0 for candidate in search.candidates)


def test_an_interval_bounds_the_search(simulate):
    search, _ = simulate("lifelong.threshold=interval(100,200)")
    assert all(100 <= candidate.params["lifelong.threshold"] <= 200 for candidate in search.candidates)
    assert 0 < len(search.candidates) < len(simulate()[0].candidates)


@pytest.mark.parametrize("sampler", ["grid", "tpe"])
def test_measures_that_decide_alike_are_one_candidate_with_an_interval_each(simulate, sampler):
    search, _ = simulate("lifelong.similarity=choice(elbo,cosine)", f"sampler={sampler}", "candidates=99")
    outcomes = [span.decisions for span in search.admission.spans]
    assert sorted(candidate.decisions for candidate in search.candidates) == sorted(set(outcomes))
    assert len(set(outcomes)) < len(outcomes)
    assert "exhausted" in search.note


def test_a_resumed_search_repeats_no_outcome_and_needs_no_cleaned_weights(simulate):
    keys = ("lifelong.similarity=choice(elbo,cosine)",)
    begun, first = simulate(*keys, "candidates=2")
    ended, second = simulate(*keys, earlier=begun.candidates, stored=first.scheduler.manifests)
    assert sorted(last_keys(ended)) == sorted(last_keys(simulate(*keys)[0]))
    known = first.scheduler.manifests | second.scheduler.manifests
    winner = {stage.key: known[stage.key] for stage in min(ended.candidates, key=lambda c: c.score).stages}
    again, third = simulate(*keys, earlier=ended.candidates, stored=winner, recall=known.get)
    assert (again.candidates, third.started) == (ended.candidates, [])


def test_a_search_resumed_with_its_budget_spent_still_knows_its_intervals(simulate):
    begun, first = simulate("candidates=2")
    resumed, _ = simulate("candidates=2", earlier=begun.candidates, stored=first.scheduler.manifests)
    assert set(map(str, resumed.admission.spans)) == set(map(str, begun.admission.spans)) != set()


def test_a_continuous_key_upstream_gets_intervals_of_its_own(simulate):
    search, _ = simulate("lifelong.eta=tag(log,interval(0.001,1))", "sampler=tpe", "candidates=5", "confirm=2")
    assert len(set(last_keys(search))) == 5
    assert {span.params["lifelong.eta"] for span in search.admission.spans} >= {
        candidate.params["lifelong.eta"] for candidate in search.candidates
    }
    assert search.verdict


def test_a_method_with_no_decisions_is_one_candidate_beside_the_others(simulate):
    search, _ = simulate("method=choice(lkd,finetuned_vae)")
    assert [each.params for each in search.candidates if each.control] == [{"method": "finetuned_vae"}]
    assert len(simulate("method=finetuned_vae")[0].candidates) == 1


def test_the_joint_search_shares_experts_and_teachers(simulate):
    search, simulation = simulate("method=joint", "space=joint", "sampler=tpe")
    kinds = [stage.kind for stage in simulation.started]
    assert len(set(last_keys(search))) == kinds.count("distil") == 20
    assert kinds.count("pool") <= len(search.admission.spans)
    assert kinds.count("teacher") <= 12


def test_auto_is_no_choice(simulate):
    with pytest.raises(InputError, match="cannot be one of several"):
        simulate("lifelong.threshold=choice(auto,3)")
