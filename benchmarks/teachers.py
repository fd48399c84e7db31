"""Whether a recipe trains every teacher of the default space properly: python benchmarks/teachers.py [key=value …]"""

import itertools
import sys

from mclsearch.cluster.workers import workers_for
from mclsearch.config.reading import read_arguments
from mclsearch.config.request import tune_request
from mclsearch.inputs import stocked_store
from mclsearch.search.scheduler import Goal, Scheduler
from mclsearch.search.space import Space
from mclsearch.source import read_source


def main() -> None:
    request = tune_request(read_arguments(sys.argv[1:]))
    source = read_source(request.options)
    store = stocked_store(request.options, source)
    with workers_for(request.options) as workers:
        space, scheduler = Space(request, source.dataset, workers.precision), Scheduler(store.find, workers.count)
        names = ("teacher.capacity", "teacher.width")
        points = itertools.product(*(space.ranges[name].examples for name in names))
        teachers = {
            point: [space.stage(dict(zip(names, point, strict=True)), seed=seed).teacher for seed in range(3)]
            for point in points
        }
        for stage in itertools.chain(*teachers.values()):
            scheduler.add(Goal(stage, lambda outcome: None))
        workers.run(scheduler, store, lambda: None)
    for point, stages in teachers.items():
        print(*point, *(f"{scheduler.manifests[stage.key].metrics['score']:.3f}" for stage in stages))


if __name__ == "__main__":
    main()
