"""What the user sees: live progress on a terminal, and plain lines elsewhere."""

import os
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.live import Live
from rich.table import Table

from mclsearch.config.options import Places
from mclsearch.reporting.tables import cell, duration, leaderboard, threshold_table
from mclsearch.search.record import Candidate, Record, contenders
from mclsearch.tracking.connection import shown as shown_uri
from trainables.metric import Metric

if TYPE_CHECKING:
    from mclsearch.estimate import Estimate
    from mclsearch.final.record import FinalModel
    from mclsearch.search.scheduler import Scheduler
    from mclsearch.search.search import Search

_SHOWN = 10
_PLAIN_SECONDS = 30


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


class Terminal:
    def __init__(self, quiet: bool = False) -> None:
        width = None if sys.stdout.isatty() else 200
        self._console = Console(markup=False, highlight=False, emoji=False, quiet=quiet, width=width)

    def say(self, *lines: str) -> None:
        for line in lines:
            self._console.print(line, soft_wrap=True)

    def table(self, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for head in heads:
            table.add_column(head, overflow="fold")
        for row in rows:
            table.add_row(*row)
        self._console.print(table)

    def searching(self, record: Record, budget: int, workers: str, notes: Sequence[str]) -> None:
        definition, data = record.header.definition, record.header.definition.data
        done = sum(candidate.state != "open" for candidate in record.candidates)
        self.say(
            f"Search {record.name}: up to {budget} candidates" + (f", {done} settled earlier" if done else ""),
            f"  {record.header.subject}: {data.train:,} training and {data.validation:,} validation signals of "
            f"{'x'.join(map(str, data.shape))}; recipe {record.header.config['recipe']}, {definition.precision}",
            f"  {workers}",
            *(f"  {name}={values}" for name, values in definition.ranges.items()),
            *(f"  note: {note}" for note in notes),
        )

    def settled(self, candidate: Candidate, metric: Metric) -> None:
        if candidate.score is not None:
            result = f"{metric.name} {metric.shown(candidate.score)}"
        else:
            result = f"failed: {candidate.error}" if candidate.error else f"pruned after epoch {len(candidate.scores)}"
        self.say(f"{candidate.number:>4}  {candidate.label:<24} {result}")

    @contextmanager
    def watching(self, scheduler: "Scheduler", search: "Search | None" = None) -> Iterator[Callable[[], None]]:
        """Gives a function to call often, which shows progress when that is due."""
        on_screen, shown = self._console.is_terminal, time.monotonic()
        with Live(console=self._console, auto_refresh=False, transient=True) as live:

            def tick() -> None:
                nonlocal shown
                if time.monotonic() - shown >= (0.5 if on_screen else _PLAIN_SECONDS):
                    shown, lines = time.monotonic(), _progress(scheduler, search)
                    if on_screen:
                        live.update("\n".join(lines), refresh=True)
                    else:
                        self.say(lines[0])

            yield tick

    def provisional(self, record: Record, finalists: Sequence[Candidate]) -> None:
        self.say("", "Provisional leaderboard, on one seed:")
        self._leaderboard(record)
        self.say(f"Confirming on fresh seeds, teachers included: {', '.join(each.label for each in finalists)}")

    def finished(self, record: Record, places: Places) -> None:
        done = record.header.invocation
        self.say("", f"Leaderboard by validation {record.header.metric.name}:")
        self._leaderboard(record)
        if intervals := threshold_table(record):
            self.say("Thresholds that decide alike:")
            self.table(intervals.heads, intervals.rows[: 4 * _SHOWN])
        self.say(
            *filter(None, [record.conclusion, done.note]),
            f"Trained {done.trained} stages and reused {done.reused} in {duration(done.seconds)}. Sharing has saved "
            f"this search {duration(record.seconds_saved)} of training.",
            "",
            "Next:",
            f"  {command('ui', places, name=record.name)}",
            f"  {command('train', places, config=nearby(record.folder / 'best.yaml'))}",
            f"  and open {nearby(record.folder / 'report.html')}",
        )

    def estimate(self, estimate: "Estimate") -> None:
        self.say(f"Dry run of {estimate.name}: {estimate.candidates} candidates; {estimate.workers}")
        self.table(
            ("stage", "stored", "to train", "each"),
            ((k.kind, str(k.stored), str(k.to_train), duration(k.seconds) * bool(k.to_train)) for k in estimate.kinds),
        )
        self.say(
            f"Estimated time: {estimate.seconds / 3600:.3g} hours ({duration(estimate.seconds)}), with pruning and "
            "confirmation, from steps timed on this machine.",
            f"Estimated disk: {decimal(int(estimate.size))}. Nothing was stored.",
        )

    def trained(self, model: "FinalModel", folder: Path, trained: int, places: Places) -> None:
        shown = model.metric.shown
        rows = {"student": model.test, "teacher": model.teacher_test} | {
            name.replace("_", " "): scores for name, scores in model.figures.items()
        }
        self.table(
            (f"test {model.metric.name}", "mean", "spread", "median"),
            ((name, shown(s.score), cell(shown, s.spread), shown(s.median)) for name, s in rows.items() if s),
        )
        self.table(
            (f"seed {model.exported_seed}", "parameters", "multiply-adds", "latency"),
            (
                (f"{name}.pt2", f"{network.parameters:,}", f"{network.multiply_adds:,}", f"{network.latency_ms:.2f} ms")
                for name, network in model.networks.items()
            ),
        )
        self.say(
            f"Validation {model.metric.name} {shown(model.validation.score)}. Trained {trained} stages and reused "
            f"{max(0, len(model.stages) - trained)}. The model is in {nearby(folder)}",
            "",
            "Next:",
            f"  {command('predict', Places(), model=nearby(folder), input='YOUR_SIGNALS')}",
            f"  {command('ui', places)}",
        )

    def _leaderboard(self, record: Record) -> None:
        table, best, confirmed = leaderboard(record), record.best, record.confirmed
        rows = (
            ["*" * (candidate is best), *row]
            for rank, (candidate, row) in enumerate(zip(record.leaderboard, table.rows, strict=True))
            if rank < _SHOWN or candidate.number in confirmed
        )
        self.table(["", *table.heads], rows)


def command(command_name: str, places: Places, **keys: str) -> str:
    """A command to paste, for the interpreter that is running, with the places that differ from the defaults."""
    if places.folder != Places().folder:
        keys["out"] = nearby(places.folder)
    if places.tracking:
        keys["tracking"] = places.tracking if shown_uri(places) == places.tracking else "YOUR_URI"
    activated = str(Path(sys.executable).parent) == os.environ.get("PATH", "").partition(os.pathsep)[0]
    python = "python" if activated else nearby(Path(sys.executable))
    return shlex.join([python, "-m", f"mclsearch.{command_name}", *(f"{key}={value}" for key, value in keys.items())])


def nearby(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _progress(scheduler: "Scheduler", search: "Search | None") -> list[str]:
    missing = scheduler.missing
    parts = [f"stages: {len(scheduler.running)} running, {len(scheduler.trained)} trained, {scheduler.reused} reused"]
    if search:
        done, metric = sum(candidate.state != "open" for candidate in search.candidates), search.space.metric
        parts.insert(0, "confirming" if search.finalists else f"candidates: {done}/{search.expected}")
        if ranking := contenders(search.candidates, metric):
            parts.append(f"best {metric.shown(ranking[0].metrics['score'])} ({ranking[0].label})")
    if (left := search.seconds_left() if search else scheduler.seconds_for(missing)) is not None:
        parts.append(f"about {duration(min(left, max(0, scheduler.deadline - scheduler.clock())))} left")
    running = [
        f"  {missing[key].kind:<12} epoch {report.epoch}/{missing[key].epochs}"
        + (f"  {report.scores[-1]:.4g}" if report.scores else "")
        for key, report in list(scheduler.running.items())[:_SHOWN]
        if key in missing
    ]
    return [" | ".join(parts), *running]
