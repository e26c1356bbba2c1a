"""A report in headless Chromium, used as a reader would use it."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from psycopg import sql

from pglof.client import Client
from pglof.report import contents as gathering
from pglof.report import write_report

pytestmark = pytest.mark.system

SCREEN_POSITION = """([x, y]) => ready.then(({view}) => {
    const corner = document.getElementById("plot").getBoundingClientRect();
    const {x_scale, y_scale} = view.frame;
    return [corner.left + x_scale.compute(x), corner.top + y_scale.compute(y)];
})"""
IN_VIEW = """ready.then(({view: {model}}) =>
    [model.x_range, model.y_range].map((range) => [range.start, range.end]))"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, dsn, db, load_sites, path):
    """Opens a report offline. Any error, dialog or request fails the test."""
    load_sites(db)
    page, troubles = browser.new_page(offline=True, viewport={"width": 1400, "height": 1000}), []
    page.on("pageerror", troubles.append)
    page.on("dialog", lambda dialog: (troubles.append(dialog), dialog.dismiss()))
    page.on("console", lambda m: m.type in ("error", "warning") and troubles.append(m.text))
    page.on("request", lambda r: r.url != path.as_uri() and troubles.append(r.url))

    def open_report(source="sites", **options):
        with Client(dsn) as client:
            write_report(client, source, path, **options)
        page.goto(path.as_uri())
        page.evaluate("ready.then(() => true)")
        return page

    yield open_report
    page.close()
    assert not troubles


def column(page, at, table="table"):
    return page.locator(f"#{table} tbody td:nth-child({at})").all_text_contents()


def drawn(page, layer, field):
    return page.evaluate(f"ready.then((plot) => [...plot.{layer}.data.{field}])")


def width_in_view(page):
    (left, right), _ = page.evaluate(IN_VIEW)
    return right - left


def test_it_opens_on_the_worst_row_with_its_hint(opened):
    page = opened()
    expect(page.locator("header dd")).to_have_text(["404", "2", "2"])
    expect(page.locator("#shown")).to_have_text("All 402 scored rows.")
    expect(page.locator(".hint")).to_have_text("misplaced: flip the sign of latitude: (50, 10)")
    expect(page.locator("#warning")).to_be_hidden()
    assert len(drawn(page, "dots", "x")) == 402


def test_clicking_a_row_shows_its_neighbors_on_the_map(opened, db):
    page = opened()
    before = width_in_view(page)
    page.locator("#table tbody tr").nth(1).click()
    summary, neighbors = db.execute(
        "SELECT summary, neighbors FROM lof_explain('sites', 402)"
    ).fetchone()
    keys = [neighbor["key"] for neighbor in neighbors]
    expect(page.locator("#summary")).to_have_text(summary)
    assert column(page, 1, "neighbors") == keys
    longitudes = dict(db.execute("SELECT id::text, lon FROM sites").fetchall())
    assert drawn(page, "links", "x") == [longitudes[key] for key in keys]
    assert width_in_view(page) < before / 2


def test_clicking_a_point_chooses_its_row(opened):
    page = opened()
    x, y = page.evaluate(SCREEN_POSITION, [30, 50])
    page.mouse.move(x, y)
    expect(page.locator("#tip")).to_contain_text("402: ")
    page.mouse.click(x, y)
    expect(page.locator("#detail h2").first).to_have_text("id 402")
    expect(page.locator("tr[aria-current] td").first).to_have_text("402")


def test_a_point_outside_the_table_gives_a_call_that_explains_it(opened, db):
    page = opened(top=1, k=7, partition_by=["kind"])
    page.mouse.click(*page.evaluate(SCREEN_POSITION, [30, 50]))
    lof = db.execute(page.locator("#detail code").text_content()).fetchone()[0]
    expect(page.locator("#detail h2")).to_have_text(["id 402", f"score {lof:.2f}"])


def test_the_map_zooms_and_pans(opened):
    page = opened()
    whole, width = page.evaluate(IN_VIEW), width_in_view(page)
    page.get_by_label("Zoom in").click()
    assert width_in_view(page) == pytest.approx(width / 2)
    page.mouse.move(400, 300)
    page.mouse.wheel(0, -200)
    page.wait_for_timeout(300)
    assert width_in_view(page) < width / 2.1
    left = page.evaluate(IN_VIEW)[0][0]
    page.mouse.down()
    page.mouse.move(200, 300, steps=4)
    page.mouse.up()
    assert page.evaluate(IN_VIEW)[0][0] > left
    page.get_by_role("button", name="All").click()
    assert page.evaluate(IN_VIEW) == whole


def test_the_threshold_moves_by_mouse_and_by_key(opened, db):
    page = opened()
    slider, colors = page.get_by_label("Threshold"), drawn(page, "dots", "color")

    def threshold():
        value = float(slider.get_attribute("aria-valuetext"))
        over = db.execute("SELECT count(*) FROM lof_scores('sites') WHERE lof > %s", [value])
        expect(page.locator("#outliers")).to_have_text(str(over.fetchone()[0]))
        return value

    slider.press("ArrowLeft")
    assert threshold() == 1.95
    slider.press("Home")
    assert threshold() < 1
    assert drawn(page, "dots", "color") != colors
    box = slider.bounding_box()
    page.mouse.move(box["x"] + 8, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 60, steps=4)
    page.mouse.up()
    assert threshold() > 20
    page.get_by_role("button", name="Reset").click()
    assert threshold() == 2
    assert drawn(page, "dots", "color") == colors


def test_the_table_sorts_and_follows_the_arrow_keys(opened):
    page = opened()
    assert column(page, 1)[:2] + column(page, 1)[-2:] == ["401", "402", "403", "404"]
    page.get_by_role("button", name="id", exact=True).click()
    assert column(page, 1) == [str(key) for key in range(1, 405)]
    for first in ("-50", "120"):
        page.get_by_role("button", name="latitude").click()
        assert (column(page, 3)[0], column(page, 3)[-1]) == (first, "missing")
    page.locator("#table tbody tr").first.click()
    expect(page.locator(".hint")).to_contain_text("swap latitude and longitude: (40, 120)")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#detail h2").first).to_have_text(f"id {column(page, 1)[1]}")


def test_users_text_stays_text(opened, db):
    key = "</script><img src=x onerror=alert(1)><!--<script>&amp;\u2028$data"
    names = ["<b>k</b>", "$$\\frac{x}$$", "<a href='//x'>y</a>", "</title><i>t"]
    db.execute(
        sql.SQL(
            "CREATE TABLE {3} AS SELECT id || {4} AS {0}, lat AS {1}, lon AS {2}, {4} AS kind "
            "FROM sites WHERE id < 403"
        ).format(*map(sql.Identifier, names), key)
    )
    page = opened(names[3], id_column=names[0], columns=names[1:3], partition_by=["kind"])
    assert page.title() == f"Outliers in {names[3]}"
    assert page.locator("#table th").all_text_contents()[:4] == [names[0], "score", *names[1:3]]
    assert (column(page, 1)[0], column(page, 5)[0]) == (f"401{key}", key)
    assert column(page, 1, "contributions") == names[1:3]
    page.mouse.move(*page.evaluate(SCREEN_POSITION, [-50, 10]))
    assert page.locator("#tip").text_content().startswith(f"401{key}")
    assert page.locator("img, b, a, i").count() == 0


def test_a_stale_view_and_a_sample_say_so(opened, db, monkeypatch):
    monkeypatch.setattr(gathering, "HIGHEST", 50)
    monkeypatch.setattr(gathering, "SAMPLE", 100)
    db.execute("SELECT lof_track('sites')")
    db.execute("DELETE FROM sites WHERE id < 4")
    page = opened("sites_lof")
    expect(page.locator("#warning")).to_contain_text("stale (3 changes pending)")
    expect(page.locator("#shown")).to_have_text(
        "The 50 highest scores, and a sample of 100 of the other 352 rows."
    )


def test_rows_across_the_antimeridian_are_drawn_together(opened, db):
    db.execute("DELETE FROM sites WHERE id > 400")
    db.execute("UPDATE sites SET lon = lon + CASE WHEN lon < 10 THEN 170 ELSE -190 END")
    assert all(178 <= x <= 182 for x in drawn(opened(), "dots", "x"))


@pytest.mark.parametrize(
    ("change", "options", "where", "text"),
    [
        ("DELETE FROM sites", {}, "#warning", "The source has no rows."),
        ("SELECT", {"method": "loop"}, "#rule", "over 0.9"),
        ("SELECT", {"contamination": 0.1}, "#rule", "40 rows (10%) flagged by contamination"),
        ("SELECT", {"columns": ["lon"]}, "#table th >> nth=2", "lon"),
        (
            "UPDATE sites SET lat = 50, lon = 10 WHERE id <= 30",
            {"duplicates": "keep"},
            "#detail h2 >> nth=1",
            "score \N{INFINITY}",
        ),
        (
            "ALTER TABLE sites ADD v float8[]; UPDATE sites SET v = ARRAY[lat, lon, 0, id % 2]",
            {"columns": ["v"]},
            "#contributions td >> nth=0",
            "v[1]",
        ),
    ],
)
def test_other_sources_draw(opened, db, change, options, where, text):
    db.execute(change)
    page = opened(**options)
    expect(page.locator(where)).to_contain_text(text)
    (left, right), (bottom, top) = page.evaluate(IN_VIEW)
    assert all(left < x < right for x in drawn(page, "dots", "x"))
    assert all(bottom < y < top for y in drawn(page, "dots", "y"))


def test_a_narrow_window_needs_no_sideways_scrolling(opened):
    page = opened()
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
    assert page.locator("#plot").bounding_box()["width"] > 300


def test_the_map_survives_a_window_with_no_room_for_it(opened):
    page = opened()
    before = page.evaluate(IN_VIEW)
    for size in ({"width": 1, "height": 1}, page.viewport_size):
        page.set_viewport_size(size)
        page.wait_for_timeout(500)
    assert page.evaluate(IN_VIEW)[0] == pytest.approx(before[0])
