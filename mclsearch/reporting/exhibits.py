"""What the winner's stages have to show, from pair/exhibits.safetensors."""

import json
from contextlib import suppress
from dataclasses import dataclass, field

import safetensors

from mclsearch.reporting.charts import Figure, figure, plain
from mclsearch.reporting.examples import Row, image_uri
from mclsearch.reporting.tables import Table, value_text
from mclsearch.search.record import Record
from trainables.exhibit import Figures


@dataclass(frozen=True)
class Plot:
    title: str
    note: str
    figure: Figure
    table: Table


@dataclass(frozen=True)
class Pictures:
    title: str
    note: str
    rows: list[Row]


@dataclass(frozen=True)
class Exhibits:
    plots: list[Plot] = field(default_factory=list)
    galleries: list[Pictures] = field(default_factory=list)


def exhibits(record: Record) -> Exhibits:
    path = record.folder / "pair" / "exhibits.safetensors"
    with suppress(FileNotFoundError, safetensors.SafetensorError), safetensors.safe_open(path, "numpy") as file:
        about = json.loads(file.metadata()["about"])
        galleries = [
            Pictures(
                each["title"],
                each["note"],
                [
                    Row(title, pictures=tuple(map(image_uri, file.get_tensor(f"{number}.{row}"))))
                    for row, title in enumerate(each["rows"])
                ],
            )
            for number, each in enumerate(about["galleries"])
        ]
        return Exhibits([_plot(Figures(**each)) for each in about["figures"]], galleries)
    return Exhibits()


def _plot(figures: Figures) -> Plot:
    steps = list(map(plain, figures.steps))
    traces = [{"name": plain(name), "x": steps, "y": y, "mode": "lines+markers"} for name, y in figures.series.items()]
    rows = [[name, *("" if value is None else value_text(value) for value in y)] for name, y in figures.series.items()]
    drawn = figure(traces, {"type": "category"}, {"rangemode": "tozero"}, showlegend=True, height=380)
    return Plot(figures.title, figures.note, drawn, Table(["", *figures.steps], rows))
