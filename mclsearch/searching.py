"""One invocation of a search, from the request to the files."""

import time
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from mclsearch import tracking
from mclsearch.cluster.workers import workers_for
from mclsearch.config.keys import flattened
from mclsearch.config.options import TuneOptions
from mclsearch.config.request import Request
from mclsearch.files import config_text, replace_file
from mclsearch.inputs import own_config, stocked_store, versions
from mclsearch.locks import WANTED, locked, want
from mclsearch.pair import write_pair
from mclsearch.reporting import write_report
from mclsearch.search.folder import HEADER, JOURNAL, folder_for, read_record, write_header
from mclsearch.search.record import Candidate, Header, Invocation, Record, Span
from mclsearch.search.results import write_results
from mclsearch.search.scheduler import Scheduler
from mclsearch.search.search import Search, budget
from mclsearch.search.space import Space
from mclsearch.search.study import Study, read_candidates
from mclsearch.source import read_source
from mclsearch.terminal import Terminal, warn
from trainables.errors import RunError
from trainables.store import Store


def run_search(request: Request[TuneOptions], terminal: Terminal, data: object = None) -> Record:
    """Search, or go on with the same search. ``data`` is a torch Dataset in place of the ``data`` key."""
    options, started = request.options, time.monotonic()
    source, location = read_source(options, data), Store(options.store_location).location
    with workers_for(options) as workers:
        space = Space(request, source.dataset, workers.precision, options.reuse)
        definition = space.checked()
        budget(space, options)  # It refuses a grid that cannot be listed.
        folder = folder_for(options, definition)
        header = Header(
            definition=definition,
            metric=space.metric,
            config=own_config(space.request, data),
            store=None if location == str(options.folder / "store") else _without_credentials(location),
            versions=versions(),
        )
        with locked(folder), tracking.Follower(options, warn) as follower:
            study = Study(folder / JOURNAL, space.metric, definition)
            # An earlier verdict stands until this invocation has one of its own.
            stored = read_record(folder).header if (folder / HEADER).exists() else header
            write_header(folder, header.model_copy(update={"verdict": stored.verdict, "spans": stored.spans}))
            store = stocked_store(options, source)
            scheduler = Scheduler(store.claim, workers.count)
            scheduler.wanted = partial(want, folder)
            scheduler.deadline = started + (options.timeout or float("inf"))

            def record() -> Record:
                return Record(folder, header, tuple(search.candidates))

            def changed(candidate: Candidate) -> None:
                study.write(candidate)
                if candidate.state != "open":
                    terminal.settled(candidate, space.metric)
                    follower.update(record())

            earlier = read_candidates(folder / JOURNAL)
            search = Search(
                space,
                options,
                scheduler,
                earlier,
                changed,
                confirming=lambda finalists: terminal.provisional(record(), finalists),
                recall=lambda key: next(store.manifests(key), None),
            )
            terminal.searching(record(), search.expected, str(workers), source.notes)
            with terminal.watching(scheduler, search) as tick:
                workers.run(scheduler, store, tick)
            workers.release()

            note = search.note if search.is_finished else "The timeout stopped the search. The same command goes on."
            verdict = search.verdict if search.is_finished else stored.verdict
            header = header.model_copy(update={"verdict": verdict, "spans": _merged(stored, search.admission.spans)})
            invocation = Invocation(
                trained=len(scheduler.trained),
                reused=max(0, sum(bool(stage.seconds) for stage in record().stages) - len(scheduler.trained)),
                seconds=time.monotonic() - started,
                training_seconds=sum(scheduler.trained.values()),
                hardware=str(workers),
                note=" ".join(filter(None, [note, *search.failures])),
            )
            header = header.model_copy(update={"invocation": invocation})
            final = record()
            _publish(final, space, store)
            if search.is_finished:
                (folder / WANTED).unlink(missing_ok=True)
            follower.finish(final)
    if not final.best:
        raise RunError(_why_none(final))
    if not (folder / "pair").exists():
        warn("The store lacks the winner's weights. The same command retrains them.")
    terminal.finished(final, options)
    return final


def _publish(record: Record, space: Space, store: Store) -> None:
    write_header(record.folder, record.header)
    write_results(record)
    if record.best:
        settings = flattened(space.request.settings(record.best.params).model_dump())
        subject = flattened(space.request.options.model_dump(include={"dataset", "recipe", "seed"}))
        resolved = subject | record.header.config | {"precision": space.setup.precision} | settings
        replace_file(record.folder / "resolved.yaml", config_text(resolved))
        write_pair(record, space, store)
        write_report(record)


def _merged(stored: Header, spans: list[Span]) -> tuple[Span, ...]:
    """Intervals that this invocation did not look at again stand."""
    redone = [span.params for span in spans]
    kept = (span for span in stored.spans if span.params not in redone)
    return tuple(sorted((*kept, *spans), key=lambda span: (list(map(str, span.params.values())), span.low)))


def _why_none(record: Record) -> str:
    errors = dict.fromkeys(candidate.error for candidate in record.candidates if candidate.error)
    if errors:
        return f"No candidate is complete. {' '.join(list(errors)[:3])}"
    return "The timeout came before any candidate was complete. The same command goes on from the stored stages."


def _without_credentials(location: str) -> str:
    parts = urlsplit(location)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl() if "://" in location else str(Path(location))
