from mclsearch.reporting import write_report
from tests.tracking.samples import confirmed, dataset, published, search

MARKUP = "<b>x</b>&amp;</script>"


def test_the_report_draws_every_chart_offline_and_shows_text_as_text(page, tmp_path):
    ranges = {"kind": (MARKUP, "a@b"), "distil.weight": (0.0, 1.0, 3.0)}
    record = search(tmp_path, ranges=ranges, data=dataset(classes=(MARKUP, "=1+1")))
    file = write_report(published(confirmed(record, sentence=f"{MARKUP} wins.")))
    errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: request.url.startswith("data:") or requests.append(request.url))

    page.goto(file.as_uri())

    charts = page.locator(".chart").all()
    assert len(charts) == 8
    for chart in charts:
        chart.locator(".point, .js-line").first.wait_for(state="attached")
    assert page.locator(".conclusion").inner_text() == f"{MARKUP} wins."
    assert MARKUP in page.locator("#effects .xtick").all_text_contents()
    assert {MARKUP, "=1+1"} <= set(page.locator("#examples td").all_inner_texts())
    assert page.locator("b").count() == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [8, 8, 2, 2, 8, 8]
    with page.expect_download() as download:
        page.get_by_role("link", name="leaderboard.csv").click()
    assert download.value.path().read_text().startswith("number,state,score,kind")
    assert (errors, requests) == ([], [file.as_uri()])
