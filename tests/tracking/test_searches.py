import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from mclsearch import tracking
from mclsearch.config.options import Places
from mclsearch.files import config_text
from mclsearch.tracking.connection import connect
from mclsearch.tracking.searches import SearchView
from tests.tracking.samples import candidate, confirmed, dataset, followed, published, search
from trainables.errors import InputError, RunError
from trainables.store import Manifest, Store

PAIR = {"best.yaml", "student.safetensors", "teacher.safetensors"}


def runs(client, name="sample"):
    found = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    by_number = {int(run.data.tags["number"]): run for run in found}
    assert len(by_number) == len(found)
    return by_number


def artifacts(client, run):
    return {each.path for each in client.list_artifacts(run.info.run_id)}


def curve(client, run, name):
    return sorted((point.step, point.value) for point in client.get_metric_history(run.info.run_id, name))


def store_teacher(out):
    epochs = [{"loss": 2.0, "score": 0.5}, {"loss": 1.0, "score": 0.9}]
    stored = Manifest(key="teacher-P", attempt="1", digest="", parents={}, metrics={}, curve=epochs, seconds=1)
    (out / "store/stages/teacher-P").mkdir(parents=True)
    (out / "store/stages/teacher-P/1.json").write_text(stored.model_dump_json())


def test_each_settled_candidate_is_a_run_with_its_values_scores_and_stages(out, client):
    record = published(confirmed(search(out)))
    store_teacher(out)
    unsettled = candidate(6, {"teacher.capacity": "P"}, 0, state="open")

    assert followed(replace(record, candidates=(*record.candidates, unsettled))) == []

    found = runs(client)
    assert [found[number].info.status for number in sorted(found)] == [*["FINISHED"] * 4, "KILLED", "FAILED"]
    run = found[1]
    assert run.info.run_name == "P 1.0"
    assert run.data.params == {"teacher.capacity": "P", "distil.weight": "1.0"}
    scores = {"student_accuracy": 0.9123, "teacher_accuracy": 0.91, "confirmed_accuracy": 0.81}
    assert (scores | {"student_size": 1010, "teacher_size": 5000}).items() <= run.data.metrics.items()
    assert curve(client, run, "validation_accuracy") == [(1, 0.4562), (2, 0.9123), (3, 0.9023)]
    assert curve(client, run, "training/teacher/loss") == [(1, 2), (2, 1)]
    assert (run.data.tags["shared_stages"], run.data.tags["stage.teacher"]) == ("classifier, teacher", "teacher-P")
    assert "student_accuracy" not in found[4].data.metrics
    assert found[5].data.tags["error"] == "It diverged."


def test_curves_are_filled_in_once_the_store_is_back(out, client):
    record = published(search(out))
    store_teacher(out)
    with patch.object(Store, "listing", side_effect=RunError("The store is down.")):
        assert followed(record) == []
    before = runs(client)[1]
    assert curve(client, before, "training/teacher/loss") == []

    assert followed(record) == []

    assert curve(client, before, "training/teacher/loss") == [(1, 2), (2, 1)]
    assert len(curve(client, before, "validation_accuracy")) == 3
    with patch.object(Store, "listing", side_effect=AssertionError("Nothing is left to read.")):
        assert followed(record) == []


def test_the_tag_and_the_weights_follow_the_winner(out, client):
    followed(published(search(out)))
    before = runs(client)
    assert artifacts(client, before[1]) == PAIR

    followed(published(confirmed(search(out))))

    after = runs(client)
    assert [number for number, run in after.items() if "best" in run.data.tags] == [3]
    assert (artifacts(client, after[1]), artifacts(client, after[3])) == (set(), PAIR)
    assert {run.info.run_id for run in after.values()} == {run.info.run_id for run in before.values()}


def test_an_earlier_winners_files_are_not_given_to_a_new_leader(out, client):
    published(search(out))
    followed(confirmed(search(out)))
    assert artifacts(client, runs(client)[3]) == set()


def test_a_confirmed_score_goes_when_the_candidate_is_no_finalist_any_more(out, client):
    followed(confirmed(search(out), rival=1))
    followed(confirmed(search(out), rival=2))
    assert {number for number, run in runs(client).items() if "confirmed_accuracy" in run.data.metrics} == {2, 3}


def test_a_second_sync_writes_nothing(out):
    record = published(confirmed(search(out)))
    followed(record)
    before = (out / "mlflow.db").read_bytes()
    assert followed(record) == []
    assert (out / "mlflow.db").read_bytes() == before


def test_pruned_and_failed_candidates_can_complete_later(out, client):
    record = search(out)
    followed(record)
    later = [candidate(number, record.candidates[number].params, 0.6) for number in (4, 5)]

    followed(replace(record, candidates=(*record.candidates[:4], *later)))

    found = runs(client)
    assert {run.info.status for run in found.values()} == {"FINISHED"}
    assert curve(client, found[4], "validation_accuracy") == [(1, 0.3), (2, 0.6), (3, 0.59)]
    assert "error" not in found[5].data.tags


@pytest.mark.parametrize("step", ["log_batch", "log_artifact", "set_terminated"])
def test_a_half_written_run_is_mended(out, client, monkeypatch, step):
    record = published(search(out))
    with monkeypatch.context() as patch:
        patch.setattr(type(client), step, lambda *arguments, **keys: 1 / 0)
        assert len(followed(record)) == 1
    assert "RUNNING" in {run.info.status for run in client.search_runs(["1"])}

    assert followed(record) == []

    found = runs(client)
    assert len(found) == 6
    assert "RUNNING" not in {run.info.status for run in found.values()}
    assert len(curve(client, found[0], "validation_accuracy")) == 3
    assert artifacts(client, found[1]) == PAIR


def test_what_was_deleted_comes_back_and_a_users_own_run_stays(out, client):
    record = published(search(out))
    followed(record)
    own = client.create_run("1", tags={"number": "99"})
    client.delete_run(runs(client)[0].info.run_id)
    client.delete_experiment("1")
    shutil.rmtree(out / "artifacts")

    assert followed(record) == []

    found = runs(client)
    assert sorted(found) == [0, 1, 2, 3, 4, 5, 99]
    assert found[99].info.run_id == own.info.run_id
    assert artifacts(client, found[1]) == PAIR


def test_a_deleted_database_is_rebuilt_by_a_process_that_had_it_open(out, client):
    followed(search(out))
    (out / "mlflow.db").unlink()
    assert followed(search(out)) == []
    with closing(sqlite3.connect(out / "mlflow.db")) as connection:
        assert connection.execute("SELECT count(*) FROM runs").fetchone() == (6,)


def test_another_search_under_an_old_name_gets_its_own_experiment(out, client):
    followed(search(out))
    followed(search(out, data=dataset(classes=())))
    first, second = sorted(each.name for each in client.search_experiments() if each.name != "Default")
    assert "student_accuracy" in runs(client, first)[0].data.metrics
    assert "student_rmse" in runs(client, second)[0].data.metrics


def test_a_running_search_adds_runs_and_leaves_the_last_winner_marked(out, client):
    record, places = published(confirmed(search(out))), Places(out=out)
    followed(record)
    extended = search(out, candidates=[*record.candidates, candidate(6, {"distil.weight": 0.0}, 0.99)])

    SearchView(connect(places), places, extended).follow(extended)

    found = runs(client)
    assert found[6].data.params == {"distil.weight": "0.0"}
    assert (found[3].data.tags["best"], artifacts(client, found[3])) == ("true", PAIR)


def test_curves_longer_than_one_batch_are_whole(out, client):
    long = candidate(0, {}, 0.5, scores=(0.5,) * 2500)
    followed(search(out, ranges={}, candidates=[long]))
    assert len(curve(client, runs(client)[0], "validation_accuracy")) == 2500


def test_artifacts_open_after_the_folder_is_moved(out, tmp_path):
    followed(published(search(out)))
    moved = out.rename(tmp_path / "moved")
    client = connect(Places(out=moved)).client
    file = client.download_artifacts(runs(client)[1].info.run_id, "best.yaml", str(tmp_path))
    assert yaml.safe_load(Path(file).read_text())["distil"] == {"weight": 1.0}


def test_a_run_gives_the_config_of_its_candidate(out, client):
    record = search(out, name="a@b =1+1")
    record = replace(record, header=record.header.model_copy(update={"config": {"data": "<b>/é" * 3000}}))
    followed(record)
    run = runs(client, "a@b =1+1")[4]
    assert tracking.config_of_run(Places(out=out), run.info.run_id) == config_text(record.config(record.candidates[4]))


def test_an_unknown_or_foreign_run_is_refused(out, client, tmp_path):
    for folder, run_id in [(out, "0" * 32), (out, "' OR 1"), (tmp_path / "none", "0" * 32)]:
        with pytest.raises(InputError, match="has no run"):
            tracking.config_of_run(Places(out=folder), run_id)
    assert not (tmp_path / "none").exists()
    with pytest.raises(InputError, match="holds no settings"):
        tracking.config_of_run(Places(out=out), client.create_run("0").info.run_id)
