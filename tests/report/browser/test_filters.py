"""Finding and narrowing rows, the threshold, and the URL that holds them."""

import pytest
from selenium.webdriver import Keys

from pglof.database.reviewing import choosing
from tests.support.browsers import soon
from tests.support.reports import (
    chosen,
    column,
    drawn,
    is_in_view,
    layer,
    narrow,
    search,
    show,
    totals,
)

pytestmark = pytest.mark.system


def count(db, condition, arguments=""):
    scores = f"lof_scores('sites'{arguments}) JOIN sites USING (id)"
    return db.execute(f"SELECT count(*) FROM {scores} WHERE {condition}").fetchone()[0]


def bars(page):
    titles = page.value("[...document.querySelectorAll('#histogram div')].map((bar) => bar.title)")
    return sum(int(title.split()[0]) for title in titles)


def test_everything_follows_a_region_even_in_a_sampled_file(opened, db, name_sites, monkeypatch):
    for name, limit in {"WHOLE": 0, "HIGHEST": 3, "SAMPLE": 30}.items():
        monkeypatch.setattr(choosing, name, limit)
    name_sites(db)
    page = opened(top=1, threshold=1.2)
    narrow(page, "country", "EE")
    failing = "id IN (SELECT id FROM lof_check('sites', threshold => 1.2))"
    parts = (failing, "lof > 1.2", "lof IS NULL", "true")
    wanted = [count(db, f"country = 'EE' AND {part}") for part in parts]
    assert totals(page) == wanted and bars(page) == wanted[3] - wanted[2]
    assert set(column(page, "country")) == {"EE"}
    assert min(layer(page, "dots", "x")) > 15 and not is_in_view(page, 50, 8)
    show(page, "unusual")
    assert page.text("#listed") == f"{wanted[1]} rows" and bars(page) == wanted[1] > 3
    page.click("#unfilter")
    assert totals(page)[-1] == 404


def test_rows_are_narrowed_by_problem_and_by_group(opened):
    page = opened(partition_by=["kind"])
    show(page, "failing")
    assert page.texts("select") == ["Any kind" + "a (2)" + "b (2)"]
    narrow(page, "kind", "b")
    assert column(page, "id") == ["404", "402"]
    show(page, "outlier")
    assert (column(page, "id"), drawn(page, "failing"), drawn(page, "dots")) == (
        ["402"],
        [(50, 30)],
        [],
    )
    assert chosen(page) == "id 402" and is_in_view(page, 50, 30)


def test_a_search_finds_keys_and_names(opened, db, name_sites):
    name_sites(db)
    page = opened()
    search(page, "ZURICH", 1)
    assert (chosen(page), bars(page)) == ("Zürich id 7", 1)
    search(page, "39", 14)
    assert chosen(page) == "Site 39 id 39"
    search(page, "site 399", 1)
    search(page, "nowhere", 0)
    assert (chosen(page), column(page, "id")) == (None, [])


def test_the_threshold_moves_by_mouse_and_by_key(opened, db):
    page = opened()
    colors, failing = layer(page, "dots", "color"), totals(page)[0]

    def threshold():
        value = float(page.one("#threshold").get_attribute("aria-valuetext").removeprefix("over "))
        assert totals(page)[:2] == [failing, count(db, f"lof > {value}")]
        return value

    page.one("#threshold").send_keys(Keys.LEFT)
    assert threshold() == 1.9
    page.press(Keys.HOME)
    assert threshold() < 1 and layer(page, "dots", "color") != colors
    legend = page.texts("#legend > span")
    assert len(set(legend)) == len(legend) == 6
    x, y = page.middle("#histogram")
    page.point((x, y), (x + 120, y))
    assert threshold() > 20
    page.click("#reset")
    assert threshold() == 2 and layer(page, "dots", "color") == colors


def test_under_contamination_colors_match_the_legend_and_the_slider_comes_back(opened, db):
    db.execute("UPDATE sites SET kind = 'few' WHERE id <= 12 OR id = 402")
    db.execute("UPDATE sites SET lon = 40 WHERE id = 402")
    arguments = ", partition_by => '{kind}', contamination => 0.05"
    page = opened(
        partition_by=["kind"], contamination=0.05, ignore=["outlier"], fragment="#search=402"
    )
    assert count(db, "id = 402 AND NOT is_outlier AND lof > 10", arguments) == 1
    symbols = "[...document.querySelectorAll(arguments[0])].map((dot) => dot.style.background)"
    legend = dict(
        zip(page.texts("#legend > span"), page.value(symbols, "#legend .dot"), strict=False)
    )
    assert page.value(symbols, "#table .dot") == [legend["> 10"]]
    page.click("#unfilter")
    flagged = count(db, "is_outlier", arguments)
    assert totals(page)[1] == flagged == 18
    page.one("#threshold").send_keys(Keys.RIGHT)
    assert totals(page)[1] < flagged
    page.press(Keys.LEFT)
    assert totals(page)[1] == flagged and page.text("#rule").endswith("top 5% of their group")


def test_the_url_holds_the_threshold_the_filters_and_the_row(opened, db, name_sites):
    name_sites(db)
    db.execute(
        "CREATE TABLE other AS SELECT id % 2 || '&=' AS id, lat, lon, name, country FROM sites"
    )
    page = opened("other")
    page.one("#threshold").send_keys(Keys.HOME)
    show(page, "unusual")
    narrow(page, "country", "WW")
    search(page, "site 2", count(db, "country = 'WW' AND lof > 0 AND name ~ '2'"))
    page.click("#table tbody tr:nth-child(4) td")
    soon(lambda: "row=" in page.driver.current_url)
    before = (totals(page), chosen(page), page.text("#rule"), column(page, "name"))
    page.open(page.driver.current_url)
    assert (totals(page), chosen(page), page.text("#rule"), column(page, "name")) == before
    assert page.one("#search").get_attribute("value") == "site 2"
    page.value("location.hash = 'show=constructor&threshold=x&in.country=ZZ&row=none&nth=-3'")
    soon(lambda: totals(page)[-1], 404)
