"""What a report says of each row, in its table and its panel."""

import pytest
from psycopg import sql
from selenium.webdriver import Keys

from pglof.database.reviewing import choosing
from tests.support.browsers import soon
from tests.support.reports import (
    chosen,
    column,
    drawn,
    in_view,
    layer,
    on_screen,
    totals,
)

pytestmark = pytest.mark.system


def test_it_leads_with_the_failures_and_keeps_them_apart_from_high_scores(opened):
    page = opened()
    assert page.texts("#totals dt") == ["fail the check", "score over 2", "have no score", "rows"]
    assert totals(page) == [4, 2, 2, 404]
    problems = ["missing 1", "out_of_range 1", "misplaced 1", "outlier 1"]
    assert page.texts("#shows .problem") == ["Failing 4", *problems]
    assert column(page, "id")[:4] == ["401", "404", "402", "403"]
    assert page.text(".hint") == "misplaced: flip the sign of latitude: (50, 10)"
    assert page.text("#warning") is None


def test_rows_go_by_their_names(opened, db, name_sites):
    name_sites(db)
    page = opened(fragment="#row=7", with_columns=["name", "kind"])
    assert chosen(page) == "Zürich id 7"
    assert "Zürich" in column(page, "name")
    facts = dict(zip(page.texts("#facts dt"), page.texts("#facts dd"), strict=True))
    assert list(facts.items())[1:] == [
        ("country", "WW"),
        ("kind", "a"),
        ("latitude", "50.5"),
        ("longitude", "17"),
    ]
    summary, neighbors = db.execute(
        "SELECT summary, neighbors FROM lof_explain('sites', 7)"
    ).fetchone()
    assert page.text("#summary") == summary
    assert column(page, "neighbour", "neighbors") == [f"Site {each['key']}" for each in neighbors]


def test_a_value_is_listed_beside_its_neighbors(opened, db):
    db.execute("ALTER TABLE sites ADD price float8; UPDATE sites SET price = 10 + id % 3")
    db.execute("UPDATE sites SET price = 5000 WHERE id = 9")
    page = opened(value_column="price", fragment="#row=9")
    assert "its price is 5,000" in page.text(".hint") and "5000" in page.texts("#facts dd")
    assert set(column(page, "price", "neighbors")) == {"10", "11", "12"}


def test_a_neighbor_is_chosen_by_its_line_or_its_ring(opened):
    page = opened(fragment="#row=402")
    key = column(page, "neighbour", "neighbors")[1]
    page.click("#neighbors tbody tr:nth-child(2) td:last-child")
    assert chosen(page) == f"id {key}"
    # The filter leaves the neighbours out, and their rings still lead to them.
    page = opened(fragment="#row=402&show=failing")
    page.point(on_screen(page, *drawn(page, "links")[1]))
    assert chosen(page) == f"id {key}"


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("id", {"k": 7, "partition_by": ["kind"]}),
        ("repeat('long ', 40) || id || E'\\\\\\n''$$'", {}),
        ("id % 2", {"k": 7}),
        ("nullif(id, 9)", {}),
        ("CASE WHEN id > 9 THEN id END || '$$'", {"method": "loop"}),
    ],
)
def test_the_offered_call_explains_the_row(opened, db, key, options):
    db.execute(f"CREATE TABLE other AS SELECT {key} AS id, lat, lon, kind, id AS n FROM sites")
    if key == "id % 2":
        db.execute("INSERT INTO other SELECT * FROM other WHERE n = 9")
    page = opened("other", top=1, **options)
    page.point(on_screen(page, *db.execute("SELECT lat, lon FROM sites WHERE id = 9").fetchone()))
    score = page.text("#facts dd")
    assert db.execute(page.text("#detail code")).fetchone()[0] == pytest.approx(
        float(score), abs=0.005
    )


@pytest.mark.parametrize("is_stale", [False, True])
def test_the_offered_call_has_a_tracked_views_options(opened, db, is_stale):
    db.execute("SELECT lof_track('sites', 3)")
    if is_stale:
        db.execute("UPDATE sites SET lat = 47 WHERE id = 9")
    page = opened("sites_lof", top=1, fragment="#row=9")
    lof = db.execute(page.text("#detail code")).fetchone()[0]
    assert (page.text("#facts dd"), "sites_lof" in page.text("code")) == (
        f"{lof:.2f}",
        not is_stale,
    )


def test_the_table_sorts(opened):
    page = opened()
    page.click("#table th:first-child button")
    assert column(page, "id")[:12] == [str(key) for key in range(1, 13)]
    for first in ("-50", "120"):
        page.click("#table th:nth-child(5) button")
        assert column(page, "latitude")[0] == first
    page.value("document.getElementById('pane').scrollTop = 1e6")
    soon(lambda: column(page, "latitude")[-1], "missing")


def test_keys_move_the_choice_through_the_table(opened):
    page = opened()
    page.click("#table th:first-child button")
    page.click("#table tbody tr:nth-child(2) td")
    places = []
    for key in (Keys.DOWN, Keys.PAGE_DOWN, Keys.PAGE_UP, Keys.END, Keys.UP, Keys.HOME):
        page.press(key)
        places.append(int(chosen(page).removeprefix("id ")))
        line, pane = page.box("tr[aria-current]"), page.box("#pane")
        assert page.text("tr[aria-current] td") == str(places[-1])
        assert (
            page.box("#table th")["bottom"] - 1
            <= line["top"]
            < line["bottom"]
            <= pane["bottom"] + 1
        )
    assert places[1] > 7 and places[:1] + places[2:] == [3, 3, 404, 403, 1]
    page.click("#next")
    assert chosen(page) == "id 2"


def test_odd_keys_and_scores_can_be_read(opened, db):
    db.execute(
        "CREATE TABLE other AS SELECT CASE id WHEN 401 THEN 'a   b' WHEN 402 THEN '' WHEN 403 THEN "
        "NULL WHEN 404 THEN 'a b' ELSE id::text END AS id, lat, lon FROM sites"
    )
    page = opened("other")
    cells = "[...document.querySelectorAll('#table td:first-child')].slice(0, 4)"
    assert page.value(f"{cells}.map((cell) => cell.innerText)") == ["a   b", "a b", '""', "NULL"]
    db.execute("UPDATE sites SET lat = 50, lon = 10 WHERE id <= 30")
    page = opened(duplicates="keep", fragment="#show=unusual")
    page.click("#table th:nth-child(4) button")
    page.click("#table tbody td")
    assert page.text("#facts dd") == "\N{INFINITY}"
    assert page.text("#summary").startswith("This row has an infinite score")


def test_users_text_stays_text(opened, db):
    text = "</script><img src=x onerror=alert(1)><!--<script>&amp;\u2028$data"
    names = ["<b>k</b>", "$$\\frac{x}$$", "<a href='//x'>y</a>", "</title><i>t"]
    db.execute(
        sql.SQL(
            "CREATE TABLE {3} AS SELECT id || {4} AS {0}, lat AS {1}, lon AS {2}, {4} AS kind, "
            "{4} AS name FROM sites WHERE id < 403"
        ).format(*map(sql.Identifier, names), text)
    )
    page = opened(names[3], id_column=names[0], columns=names[1:3], partition_by=["kind"])
    assert page.driver.title == f"Review of {names[3]}"
    assert [column(page, name)[0] for name in (names[0], "name", "kind")] == [
        f"401{text}",
        text,
        text,
    ]
    assert column(page, "column", "contributions") == names[1:3]
    page.click("#zoom-all")
    page.point(on_screen(page, -50, 10), pressed=False)
    assert page.text("#tip").startswith(text)
    assert page.value("document.querySelectorAll('img, b, a, i').length") == 0


def test_a_stale_view_and_a_partial_file_say_so(opened, db, monkeypatch):
    for name, limit in {
        "WHOLE": 0,
        "FAILING": 1,
        "FLAGGED": 1,
        "HIGHEST": 1,
        "UNSCORED": 0,
        "SAMPLE": 9,
    }.items():
        monkeypatch.setattr(choosing, name, limit)
    db.execute("SELECT lof_track('sites')")
    db.execute("DELETE FROM sites WHERE id < 4")
    page = opened("sites_lof", top=1)
    assert "stale: 3 changes are pending" in page.text("#warning")
    assert "holds 2 of the 4 failing rows" in page.text("#warning")
    assert "of these 401 rows" in page.text("#listed")


@pytest.mark.parametrize(
    ("change", "options", "where", "text"),
    [
        ("DELETE FROM sites", {}, "#warning", "The source has no rows."),
        ("SELECT", {"method": "loop"}, "#rule", "over 0.9"),
        ("SELECT", {"threshold": 1e9}, "#rule", "0 rows (0%) over 1000000000"),
        ("SELECT", {"columns": ["lon"]}, "#table th:last-child", "lon"),
        (
            "CREATE TABLE old AS SELECT * FROM sites WHERE id < 401",
            {"baseline": "old"},
            ".hint",
            "flip",
        ),
        (
            "ALTER TABLE sites ADD v float8[]; UPDATE sites SET v = ARRAY[lat, lon, 0, id % 2]",
            {"columns": ["v"]},
            "#contributions td",
            "v[1]",
        ),
    ],
)
def test_other_sources_draw(opened, db, change, options, where, text):
    db.execute(change)
    page = opened(**options)
    assert text in page.text(where)
    page.click("#zoom-all")
    (left, right), (bottom, top) = in_view(page)
    assert all(left < x < right for x in layer(page, "dots", "x"))
    assert all(bottom < y < top for y in layer(page, "dots", "y"))
