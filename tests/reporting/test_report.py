import base64
import csv
import io
import itertools
import re

import numpy as np
import pytest
import scipy.stats
from PIL import Image

from mclsearch import report
from mclsearch.config.ranges import Interval
from mclsearch.locks import locked
from mclsearch.reporting import charts, sharing, tables, write_report
from mclsearch.reporting.examples import example_rows
from mclsearch.reporting.importance import importances
from mclsearch.search.study import Study
from tests.tracking.samples import candidate, confirmed, dataset, published, search
from trainables.errors import InputError

SECTIONS = {"verdict", "grid", "teachers", "curves", "effects", "costs", "stages", "examples", "leaderboard"}


def written(record):
    record.folder.mkdir(parents=True, exist_ok=True)
    return write_report(record).read_text(encoding="utf-8").rpartition('<section id="provenance">')[0]


def sections(page):
    return set(re.findall(r'<section id="(\w+)"', page))


def download(page, name):
    return base64.b64decode(re.search(rf'download="{name}" href="[^,]*,([^"]*)"', page)[1]).decode()


def grid_of(tmp_path, ranges, score, **keys):
    points = [dict(zip(ranges, point, strict=True)) for point in itertools.product(*ranges.values())]
    candidates = [candidate(number, point, score(*point.values())) for number, point in enumerate(points)]
    return search(tmp_path, ranges=ranges, candidates=candidates, **keys)


def test_a_full_search_has_every_part(tmp_path):
    page = written(published(confirmed(search(tmp_path))))
    assert sections(page) == SECTIONS | {"failures"}
    assert "The third wins, ahead of the first." in page
    rows = list(csv.DictReader(io.StringIO(download(page, "leaderboard.csv"))))
    assert [row["number"] for row in rows] == ["1", "3", "2", "0", "4", "5"]
    assert r"\textbf{2} & \textbf{Pstar 0.0} & \textbf{0.8500} & \textbf{0.8900}" in download(page, "leaderboard.tex")


def test_parts_with_nothing_to_show_are_left_out(tmp_path):
    alone = search(tmp_path, ranges={}, candidates=[candidate(0, {}, 0.5, teacher=None)])
    assert sections(written(alone)) == {"verdict", "curves", "costs", "stages", "leaderboard"}
    assert "Unconfirmed: only leads" in written(alone)
    assert "No candidate is complete." in written(search(tmp_path, candidates=[]))


def test_an_ablation_has_check_marks_and_dashes_for_unread_keys(tmp_path):
    ranges = {"transfer": (False, True), "weight": (0.0, 1.0), "start": ("teacher", "random")}
    points = [
        {"transfer": True, "weight": 1.0},
        {"transfer": False, "weight": 0.0, "start": "random"},
        {"transfer": False, "weight": 1.0},
    ]
    candidates = [candidate(number, point, 0.9 - number / 10) for number, point in enumerate(points)]
    table = tables.grid(search(tmp_path, ranges=ranges, candidates=candidates))
    assert table.heads[:4] == ["transfer", "weight = 1", "start", "student accuracy"]
    assert [row[:4] for row in table.rows] == [
        ["", "", "random", "0.8000"],
        ["", "✓", "–", "0.7000"],
        ["✓", "✓", "–", "0.9000"],
    ]
    assert table.bold == {(2, 3)}


def test_measurements_go_across_and_a_control_is_never_bold(tmp_path):
    ranges = {"method": ("a", "b", "none"), "shape": ("2x2", "3x3")}
    candidates = [
        candidate(number, {"method": method, "shape": shape}, 0, metrics={"score": score, "measurements": count})
        for number, (method, shape, count, score) in enumerate(
            [("a", "2x2", 4, 0.5), ("a", "3x3", 9, 0.8), ("b", "2x2", 4, 0.6), ("b", "3x3", 9, 0.7)]
        )
    ]
    candidates.append(candidate(4, {"method": "none"}, 0.99, control=True))
    table = tables.grid(search(tmp_path, ranges=ranges, candidates=candidates))
    assert table.heads == ["method", "2x2", "3x3"]
    assert table.rows == [["a", "0.5000", "0.8000"], ["b", "0.6000", "0.7000"], ["none", "0.9900", "0.9900"]]
    assert table.bold == {(1, 1), (0, 2)}


@pytest.mark.parametrize(("classes", "front"), [(("a", "b"), [0, 1, 3]), ((), [0, 4])])
def test_the_pareto_front_follows_the_metrics_direction(tmp_path, classes, front):
    scores = (0.5, 0.7, 0.7, 0.9, 0.2)  # Sizes grow with the number.
    record = grid_of(tmp_path, {"x": (0, 1, 2, 3, 4)}, scores.__getitem__, data=dataset(classes=classes))
    assert [each.number for each in charts.pareto_front(record, "student_size")] == front


def test_importance_agrees_with_an_analysis_of_variance(tmp_path):
    ranges = {"strong": ("a", "b", "c"), "idle": (False, True), "weak": (1, 2, 3, 4)}
    record = grid_of(tmp_path, ranges, lambda strong, idle, weak: "abc".index(strong) / 4 + weak / 20)
    groups = [[each.score for each in record.candidates if each.params["strong"] == value] for value in "abc"]
    ratio = scipy.stats.f_oneway(*groups).statistic
    shares = importances(record)
    assert shares["strong"] == pytest.approx((ratio - 1) * 2 / (ratio * 2 + 21))
    assert shares["idle"] == 0


def test_the_graph_counts_the_candidates_of_each_stage(tmp_path):
    record = search(tmp_path)
    graph, left_out = sharing.stage_graph(record)
    assert (graph["data"][1]["text"], left_out) == (["6", "3", "3", "3", "3"], 0)
    assert sharing.savings(record).rows[1] == ["teacher", "6", "2", "40 s", "80 s"]


def test_a_large_search_is_cut_on_the_page_and_whole_in_the_files(tmp_path):
    candidates = [candidate(n, {"x": 1.0 + n}, n / 2000, teacher=str(n // 4)) for n in range(2000)]
    ranges = {"x": Interval(low=1.0, high=2001.0, log=True)}
    page = written(confirmed(search(tmp_path, ranges=ranges, candidates=candidates)))
    assert "1,952 candidates of lower rank are left out" in page
    assert page.count("<tr>") < 70
    assert '<td class="best">1997</td>' in page
    assert len(download(page, "leaderboard.csv").splitlines()) == 2001


@pytest.mark.parametrize(
    ("shape", "measurement", "kind", "note"),
    [
        ((50, 2), (5, 1), "svg", "50×2"),
        ((1, 1, 200), (1, 1, 1), "svg", "1×1×200"),
        ((6, 8, 8, 1), (2, 2, 2, 1), "png", "6×8×8×1, middle slice"),
        ((7, 7, 204), (3, 3, 2), "png", "7×7×204, bands 204, 103, 1 as colours"),
    ],
)
def test_any_signal_is_drawn(tmp_path, shape, measurement, kind, note):
    rows = example_rows(published(search(tmp_path, data=dataset(shape)), measurement))
    assert [row.title for row in rows] == [
        "signal",
        "label",
        "student sensing",
        "student synthesis",
        "student predicts",
    ]
    assert (rows[0].note, rows[1].texts, rows[4].texts) == (note, ("cat", "dog"), ("dog", "cat"))
    assert [picture.startswith(f"data:image/{kind}") for picture in rows[0].pictures] == [True, True]


def test_an_image_keeps_its_pixels_and_a_regression_shows_numbers(tmp_path):
    rows = example_rows(published(search(tmp_path, data=dataset((4, 6, 3), classes=()))))
    signals = np.random.default_rng(0).random((2, 4, 6, 3), np.float32)
    image = Image.open(io.BytesIO(base64.b64decode(rows[0].pictures[0].partition(",")[2])))
    assert np.asarray(image) / 255 == pytest.approx((signals[0] - signals.min()) / np.ptp(signals), abs=0.003)
    assert (rows[1].texts, rows[4].texts) == (("0.25", "1.5"), ("0", "1"))


def test_text_stays_text_in_csv_and_latex(tmp_path):
    page = written(grid_of(tmp_path, {"a_b": ("=1+1", r"\input{x} 5% λ")}, lambda value: 0.5))
    assert "'=1+1" in download(page, "leaderboard.csv")
    assert r"\textbackslash{}input\{x\} 5\% $\lambda$" in download(page, "grid.tex")
    assert r"a\_b &" in download(page, "grid.tex")


def test_the_command_rebuilds_the_files_and_drops_an_overtaken_pair(tmp_path, capsys):
    record = published(search(tmp_path))
    (record.folder / "candidates.csv").unlink()
    report.report({"out": tmp_path})
    assert {"candidates.csv", "report.html", "pair"} <= {file.name for file in record.folder.iterdir()}

    study = Study(record.folder / "study.log", record.header.metric, record.header.definition)
    study.write(candidate(5, record.candidates[5].params, 0.99))
    report.report({"out": tmp_path, "name": "sample"})
    assert "leader has changed" in capsys.readouterr().err
    assert not (record.folder / "pair").exists()

    with locked(record.folder), pytest.raises(InputError, match="running"):
        report.report({"out": tmp_path})
