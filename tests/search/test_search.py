"""The real search on a simulated clock."""

import random
from collections import Counter

import pytest

from mclsearch.search.record import contenders
from mclsearch.search.search import Search
from mclsearch.search.simulation import Simulation
from mclsearch.search.study import Study, read_candidates
from trainables.errors import InputError, RunError
from trainables.report import Report

GRID = ("space=teacher_capacity", "epochs=6", "confirm=0", "pruner=none")


def by_chance(stage):
    return [random.Random(stage.key).random()] * stage.epochs


@pytest.fixture
def simulate(prepare):
    def simulate(*arguments, scores=by_chance, workers=2, earlier=(), stored=None, run=True, **hooks):
        space, _ = prepare(*arguments)
        space.checked()
        simulation = Simulation(workers, lambda stage: 10.0, scores, lambda key, parents: (stored or {}).get(key))
        simulation.scheduler.deadline = space.request.options.timeout or float("inf")
        search = Search(space, space.request.options, simulation.scheduler, earlier, **hooks)
        if run:
            simulation.run()
        return search, simulation

    return simulate


def kinds(simulation):
    return Counter(stage.kind for stage in simulation.started)


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid", "gp"])
def test_every_sampler_exhausts_a_space_and_trains_each_stage_once(simulate, sampler):
    search, simulation = simulate(*GRID, "distil.weight=choice(0,1,3)", f"sampler={sampler}", "candidates=99")
    assert len({tuple(candidate.params.items()) for candidate in search.candidates}) == len(search.candidates) == 12
    assert "exhausted" in search.note
    each_teacher = dict.fromkeys(("autoencoder", "teacher", "sensing", "synthesis", "predictions"), 4)
    assert kinds(simulation) == {"classifier": 1, "distil": 12} | each_teacher


def test_without_reuse_nothing_is_shared(simulate):
    assert set(kinds(simulate(*GRID, "reuse=false")[1]).values()) == {24}


def test_a_stage_starts_after_its_parents_and_workers_stay_busy(simulate):
    _, simulation = simulate(*GRID, workers=3)
    order = [stage.key for stage in simulation.started]
    assert all(order.index(p.key) < order.index(stage.key) for stage in simulation.started for p in stage.parents)
    assert 10 * len(order) / (3 * simulation.now) > 0.9


def test_continuous_teachers_are_shared_and_the_sampler_sees_scores(simulate):
    open_now, most = set(), [0]

    def changed(candidate):
        open_now.add(candidate.number) if candidate.state == "open" else open_now.remove(candidate.number)
        most[0] = max(most[0], len(open_now))

    def scores(stage):
        return [-abs(stage.weight - 7) if stage.kind == "distil" else 0] * stage.epochs

    ranges = ("teacher.width=interval(0.5,2)", "distil.weight=interval(0,10)", "candidates=80")
    search, simulation = simulate(*GRID, *ranges, scores=scores, changed=changed)
    assert most[0] == 18
    assert kinds(simulation)["teacher"] <= 14
    misses = [abs(candidate.params["distil.weight"] - 7) for candidate in search.candidates]
    assert sum(misses[-18:]) < sum(misses[:18]) / 2


def test_the_leading_teacher_gets_its_students_first_and_the_others_get_theirs_last(simulate):
    def scores(stage):
        return [stage.teacher.autoencoder.codec.encoder_width if stage.kind == "distil" else 0] * stage.epochs

    for seed in range(3):
        ranges = ("teacher.width=interval(0.5,2)", "candidates=36", "sampler=random", f"seed={seed}")
        search, _ = simulate(*GRID, *ranges, scores=scores, workers=1)
        widths = [candidate.params["teacher.width"] for candidate in search.candidates]
        assert list(Counter(widths).values()) == 6 * [6]
        until_last_teacher = widths[: max(map(widths.index, widths))]
        for width, count in Counter(until_last_teacher).items():
            assert count == (6 if width == max(widths[: widths.index(width) + 1]) else 1)


def test_a_small_budget_still_compares_both_capacities(simulate):
    for seed in range(5):
        search, _ = simulate(*GRID, "candidates=4", f"seed={seed}")
        assert {candidate.params["teacher.capacity"] for candidate in search.candidates} == {"P", "Pstar"}


@pytest.mark.parametrize("pruner", ["halving", "hyperband", "median"])
def test_only_last_stages_are_pruned_and_only_against_siblings(simulate, pruner):
    def scores(stage):
        if stage.kind != "distil":
            return by_chance(stage)
        return [(stage.teacher.autoencoder.codec.capacity == "P") * 100 - stage.weight] * stage.epochs

    search, simulation = simulate(*GRID, f"pruner={pruner}", "sampler=grid", scores=scores)
    pruned = [candidate for candidate in search.candidates if candidate.state == "pruned"]
    assert pruned
    assert all(c.params["distil.weight"] > 0 and c.score is None and len(c.scores) < 6 for c in pruned)
    assert all(s.key in simulation.scheduler.manifests for s in simulation.started if s.kind != "distil")


def test_pruning_does_not_depend_on_reuse(simulate):
    def scores(stage):
        return [-getattr(stage, "weight", 0)] * stage.epochs

    arguments = (*GRID, "pruner=halving", "sampler=grid", "teacher.capacity=P", "teacher.width=1")
    for reuse in ("true", "false"):
        search, _ = simulate(*arguments, f"reuse={reuse}", scores=scores, workers=1)
        assert [candidate.state for candidate in search.candidates] == ["complete"] + 5 * ["pruned"]


def test_turning_pruning_off_finishes_what_was_pruned(simulate):
    first, simulation = simulate(*GRID, "pruner=halving")
    second, again = simulate(*GRID, earlier=first.candidates, stored=simulation.scheduler.manifests)
    assert {candidate.state for candidate in second.candidates} == {"complete"}
    assert kinds(again) == {"distil": sum(candidate.state == "pruned" for candidate in first.candidates)}


def test_a_search_resumes_from_its_journal_and_extends(simulate, prepare, tmp_path):
    arguments = (*GRID, "distil.weight=interval(0,10)")
    space, journal = prepare(*arguments)[0], tmp_path / "study.log"
    study = Study(journal, space.metric, space.checked())
    _, stopped = simulate(*arguments, "candidates=9", "timeout=95", changed=study.write)
    with journal.open("a") as file:
        file.write('{"op_code": 4, "torn')
    study, earlier = Study(journal, space.metric, space.checked()), read_candidates(journal)
    assert {candidate.state for candidate in earlier} == {"open", "complete"}

    stored = stopped.scheduler.manifests
    search, resumed = simulate(*arguments, "candidates=14", earlier=earlier, stored=stored, changed=study.write)
    assert read_candidates(journal) == tuple(search.candidates)
    assert [candidate.params for candidate in search.candidates[: len(earlier)]] == [c.params for c in earlier]
    assert len({c.stages[-1].key for c in search.candidates if c.state == "complete"}) == 14
    assert not stored.keys() & {stage.key for stage in resumed.started}


def test_a_timeout_leaves_time_to_confirm(simulate):
    search, simulation = simulate(*GRID, "distil.weight=interval(0,9)", "candidates=999", "confirm=3", "timeout=900")
    assert search.verdict
    assert 600 < simulation.now <= 900


def test_stored_candidates_settle_without_a_worker(simulate):
    _, first = simulate(*GRID, "confirm=2")
    search, second = simulate(*GRID, "confirm=2", stored=first.scheduler.manifests)
    assert (len(search.candidates), second.started) == (24, [])


def test_confirmation_retrains_each_capacitys_best_on_fresh_paired_seeds(simulate):
    def scores(stage):
        lead = stage.kind == "distil" and stage.teacher.autoencoder.codec.capacity == "P"
        return [lead + score for score in by_chance(stage)]

    search, simulation = simulate(*GRID, "confirm=3", "seed=5", scores=scores)
    assert [finalist.params["teacher.capacity"] for finalist in search.finalists] == ["P", "P", "Pstar"]
    teachers = Counter(stage.setup.seed for stage in simulation.started if stage.kind == "teacher")
    assert teachers.keys() == {5, *search.verdict.seeds}
    assert len(teachers) == 4
    seen = {candidate.score for candidate in search.candidates}
    assert not seen & {score for finalist in search.verdict.finalists for score in finalist.scores}


def test_keys_that_a_method_does_not_read_are_not_recorded_and_controls_do_not_win(simulate):
    def scores(stage):
        return [float(stage.kind == "classifier")] * stage.epochs

    search, _ = simulate("space=baselines", "distil.weight=choice(0,1)", "teacher.capacity=choice(P,P*)", scores=scores)
    assert Counter((c.params["method"], len(c.params)) for c in search.candidates) == {
        ("mclwp", 3): 4,
        ("mclwop", 2): 2,
        ("mcl", 1): 1,
        ("random_sensing", 1): 1,
        ("uncompressed", 1): 1,
    }
    assert {c.params["method"] for c in contenders(search.candidates, search.space.metric)} == {
        "mclwp",
        "mclwop",
        "mcl",
    }


def test_the_ablation_has_the_eight_rows_and_the_second_start(simulate):
    search, _ = simulate("space=ablation", "confirm=0")
    assert Counter(len(candidate.params) for candidate in search.candidates) == {3: 7, 4: 2}


def test_a_cap_on_measurements_searches_the_shapes_under_it(simulate):
    search, _ = simulate("space=measurement", "measurement=at_most(4)", "confirm=0")
    assert [candidate.params["measurement"] for candidate in search.candidates] == ["1x4x1", "2x2x1", "4x1x1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("self_label.confidence=choice(0.7,0.8)",), "no candidate reads it"),
        (("method=mcl", "distil.weight=interval(0,1)"), "no candidate reads it"),
        (("method=choice(mclwp,mclwp_s)",), "nothing unlabelled"),
        (("measurement=choice(3x3x1,13x3x1)",), "larger than the signals"),
        (("measurement=3",), "has 1 modes"),
        (("labelled_fraction=0.001",), "keeps 0 of 150"),
        (("sampler=grid", "distil.weight=interval(0,1)"), "needs choice"),
        (("sampler=grid", "distil.weight=range(0,999)", "distil.batch=range(2,999)"), "limit is 100,000"),
    ],
)
def test_what_cannot_work_is_refused_before_training(simulate, arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(*arguments, run=False)


def drive(simulation, failure_of):
    """Run stages one by one, failing those for which ``failure_of`` names a failure."""
    scheduler, ran = simulation.scheduler, Counter()
    while stage := scheduler.next():
        ran[stage.kind] += 1
        failure = failure_of(stage, ran)
        manifest = None if failure else simulation._manifest(stage, by_chance(stage))
        scheduler.report(stage, Report(manifest=manifest, failure=failure, error=failure or ""))
    assert scheduler.is_over()
    return ran


@pytest.mark.parametrize(("failure", "tries", "again"), [("diverged", 2, 0), ("error", 2, 12), ("lost", 8, 12)])
def test_a_failed_stage_fails_only_what_needs_it(simulate, failure, tries, again):
    search, simulation = simulate(*GRID, run=False)
    ran = drive(simulation, lambda s, _: failure if s.kind == "autoencoder" and s.codec.capacity == "P" else None)
    states = Counter((candidate.params["teacher.capacity"], candidate.state) for candidate in search.candidates)
    assert states == {("P", "failed"): 12, ("Pstar", "complete"): 12}
    assert ran["autoencoder"] == 2 + tries
    _, resumed = simulate(*GRID, earlier=search.candidates, stored=simulation.scheduler.manifests)
    assert kinds(resumed)["distil"] == again


@pytest.mark.parametrize("failure", ["lost", "damaged"])
def test_a_passing_fault_costs_no_candidate(simulate, failure):
    search, simulation = simulate(*GRID, run=False)
    drive(simulation, lambda stage, ran: failure if stage.kind == "distil" and ran["distil"] == 3 else None)
    assert [candidate.state for candidate in search.candidates] == ["complete"] * 24


@pytest.mark.parametrize(("epochs", "state"), [(range(1, 10), "open"), ([3] * 4, "failed")])
def test_lost_workers_fail_a_stage_only_if_it_gets_no_further(simulate, epochs, state):
    search, simulation = simulate("method=uncompressed", "confirm=0", run=False)
    for epoch in epochs:
        stage = simulation.scheduler.next()
        simulation.scheduler.report(stage, Report(epoch=epoch))
        simulation.scheduler.report(stage, Report(failure="lost"))
    assert [candidate.state for candidate in search.candidates] == [state]


def test_a_finalist_that_fails_in_confirmation_is_named(simulate):
    search, simulation = simulate(*GRID, "confirm=2", "finalists=2", run=False)
    drive(
        simulation,
        lambda s, _: (
            "diverged" if s.setup.seed == 1001 and s.kind == "autoencoder" and s.codec.capacity == "P" else None
        ),
    )
    assert search.candidates[search.verdict.winner].params["teacher.capacity"] == "Pstar"
    assert ["failed on seed 1001" in failure for failure in search.failures] == [True]


def test_a_fault_of_the_store_ends_the_run_and_leaves_candidates_open(simulate):
    search, simulation = simulate(*GRID, run=False)
    with pytest.raises(RunError):
        drive(simulation, lambda stage, ran: "fatal")
    assert {candidate.state for candidate in search.candidates} == {"open"}
