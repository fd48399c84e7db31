import pytest

from tests.tracking.samples import confirmed, dataset, final_model, published, running_ui, search

VERDICT = "P* <b>w1</b> wins, ahead of [P*](x) and a@b.org by _1_ :smile: & $2."


@pytest.fixture(scope="module")
def link(browser, tmp_path_factory):
    """The UI of an output folder that has no database yet."""
    out = tmp_path_factory.mktemp("ui") / "out"
    published(search(out, "regression", data=dataset(classes=())))
    published(confirmed(search(out), sentence=VERDICT))
    final_model(out)
    with running_ui(out, "name=sample") as (_, link):
        yield link


def column(page, name, rows=4):
    cells = (page.locator(f'.ag-row[row-index="{row}"] [col-id*="{name}"]') for row in range(rows))
    return [cell.inner_text().strip().splitlines()[-1] for cell in cells]


def test_the_link_lands_on_the_sorted_leaderboard_under_the_verdict(page, link):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(link)
    assert column(page, "student_accuracy") == ["0.9123", "0.85", "0.8", "0.71"]
    assert column(page, "Run Name") == ["P 1.0", "Pstar 0.0", "P 3.0", "P 0.0"]
    assert column(page, "distil.weight") == ["1.0", "0.0", "3.0", "0.0"]
    assert page.locator('.ag-row[row-index="1"] [col-id*="best"]').inner_text() == "true"
    assert page.get_by_text(VERDICT, exact=True).bounding_box()["y"] < page.locator(".ag-header").bounding_box()["y"]
    assert page.locator(".ag-header").bounding_box()["width"] > 1400, "the assistant's panel covers the table"
    assert [url for url in requests if not url.startswith((link.partition("#")[0], "data:", "blob:"))] == []


def test_an_error_is_sorted_lowest_first(page, link):
    page.goto(link.replace("experiments/2", "experiments/1"))
    assert column(page, "student_rmse") == ["0.71", "0.8", "0.85", "0.9123"]


def test_compare_shows_names_parameters_and_curves(page, link):
    page.goto(link)
    assert column(page, "student_accuracy", rows=1) == ["0.9123"]
    for row in (0, 1):
        page.locator(f'.ag-row[row-index="{row}"] input[type=checkbox]').first.check()
    page.get_by_role("button", name="Compare", exact=True).click()

    def cells(head):
        return page.locator("tr", has_text=head).first.inner_text().split()

    assert cells("Run Name:")[2:] == ["P", "1.0", "Pstar", "0.0"]
    assert cells("teacher.capacity")[1:] == ["P", "Pstar"]
    page.get_by_role("link", name="validation_accuracy").click()
    page.locator(".js-line").nth(1).wait_for(state="attached")
    assert page.get_by_text("Pstar 0.0 (validation_accuracy)").first.is_visible()


def test_a_final_model_links_back_to_its_search(page, link):
    page.goto(link.replace("experiments/2", "experiments/3").partition("&")[0])
    page.get_by_role("link", name="final", exact=True).click()
    back = page.get_by_role("link", name="sample", exact=True)
    assert back.evaluate("link => link.href") == link
