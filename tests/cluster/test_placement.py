import pytest

from mclsearch.cluster.placement import Node, Placement
from mclsearch.config.options import Compute, Resources
from trainables.report import Report

OUT_OF_MEMORY = Report(failure="memory")


def placed(*nodes, on_cluster=False, parallel=None, **resources):
    options = Compute(resources=Resources(**resources), parallel=parallel)
    return Placement(options, [Node(*node) for node in nodes], on_cluster)


@pytest.mark.parametrize(("memory", "workers"), [(0.01, 16), (0.1, 8), (0.3, 4), (0.4, 2), (1.2, 2)])
def test_gpus_are_used_by_default_and_shared_once_a_stage_is_measured(memory, workers):
    placement = placed((64, 2))
    assert (placement.share("a"), placement.workers) == (1, 2)
    assert placement.must_move("a", 1, Report(gpu_memory=memory)) == (workers > 2)
    assert placement.workers == workers


def test_the_largest_stage_so_far_sets_the_share():
    placement = placed((64, 1))
    for memory in (0.01, 0.3, 0.01):
        assert not placement.must_move("a", 1 / 8, Report(gpu_memory=memory))
    assert placement.share("b") == 0.5


@pytest.mark.parametrize("limits", [{"cpu": 8}, {"parallel": 1}, {"gpu": 1}])
def test_a_stage_keeps_its_gpu_if_no_other_could_use_it_or_the_user_says_so(limits):
    assert not placed((8, 1), **limits).must_move("a", 1, Report(gpu_memory=0.01))


def test_running_out_of_memory_doubles_the_share_of_that_stage_until_it_is_alone():
    placement, shares = placed((8, 1), gpu=0.2), [0.2]
    while placement.must_move("a", shares[-1], OUT_OF_MEMORY):
        shares.append(placement.share("a"))
    assert shares == [0.2, 0.4, 0.8, 1]
    assert placement.share("b") == 0.2


def test_a_cluster_is_offered_more_than_fits_and_follows_its_nodes():
    placement = placed((0, 0), (8, 0), on_cluster=True)
    assert (placement.workers, placement.offered) == (8, 10)
    placement.nodes = [Node(0, 0)]
    assert placement.offered > 0
    assert placed((8, 0), on_cluster=True, parallel=100).offered == 100
    assert placed((8, 0), parallel=100).offered == 8


def test_cpus_and_gpus_on_different_nodes_do_not_add_up():
    placement = placed((16, 0), (16, 0), (2, 1), cpu=4)
    assert not placement.usable
    assert placement.shortfall.endswith("2 with 16 CPUs and 0 GPUs; 1 with 2 CPUs and 1 GPUs.")


@pytest.mark.parametrize(
    ("placement", "threads"),
    [
        (placed((16, 0)), 5),
        (placed((16, 0), cpu=2), 5),
        (placed((16, 0), cpu=8), 8),
        (placed((2, 0)), 1),
        (placed((16, 1)), 1),
        (placed((16, 0), on_cluster=True), 1),
    ],
)
def test_three_seeds_could_share_the_idle_cores_of_one_machine(placement, threads):
    assert placement.threads_for(3) == threads
