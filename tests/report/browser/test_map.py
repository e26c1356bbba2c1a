"""A report's map."""

import http.server
import math
import threading

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from tests.support.browsers import DESKTOP, soon
from tests.support.reports import (
    chosen,
    drawn,
    in_view,
    is_in_view,
    layer,
    on_screen,
    width_in_view,
)

pytestmark = pytest.mark.system

# A picture of one pixel.
TILE = b'<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>'


@pytest.fixture
def city(db, opened):
    """The sites lie in Berlin, but for one at (0, 0)."""
    db.execute("DELETE FROM sites WHERE id > 401")
    db.execute("UPDATE sites SET lat = 52.5 + (lat - 50) / 40, lon = 13.4 + (lon - 10) / 25")
    db.execute("UPDATE sites SET lat = 0, lon = 0 WHERE id = 401")


@pytest.fixture
def tile_server():
    """Gives the address of its tiles, and the list of the paths that it is asked for."""
    asked = []

    class Tiles(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "image/svg+xml")
            self.end_headers()
            self.wfile.write(TILE)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}", asked
        server.shutdown()


def test_it_has_country_names_a_grid_and_a_true_scale_bar(opened):
    page = opened()
    assert {"Germany", "France"} < set(page.texts("#names span"))
    meridian = page.texts(".meridian").index("10°E") + 1
    assert "50°N" in page.texts(".parallel")
    left = page.box(f"#degrees > :nth-child({meridian})")["left"]
    assert left == pytest.approx(on_screen(page, 50, 10)[0], abs=1)
    kilometres = float(page.text("#scale").removesuffix(" km"))
    degree = on_screen(page, 50, 11)[0] - on_screen(page, 50, 10)[0]
    assert page.box("#scale")["width"] / degree * 71.47 == pytest.approx(kilometres, rel=0.01)


def test_it_opens_on_the_bulk_with_a_way_to_all(city, opened):
    page = opened()
    assert width_in_view(page) < 1 and page.text("#shown") == "401 rows drawn · 1 out of view"
    assert page.text("#map-credit") == "Coasts are not drawn at this scale"
    page.click("#zoom-all")
    assert is_in_view(page, 0, 0) and page.text("#map-credit") == "Outlines: Natural Earth"
    page.click("#zoom-most")
    assert width_in_view(page) < 1


def test_shapes_stay_true_from_the_world_down_to_a_city(city, opened):
    page = opened()
    page.click("#zoom-all")
    x, y = on_screen(page, 52.5, 13.4)
    for _ in range(8):
        origin = ScrollOrigin.from_viewport(round(x), round(y))
        ActionChains(page.driver).scroll_from_origin(origin, 0, -200).perform()
        page.settle()
    assert width_in_view(page) < 20
    north = on_screen(page, 52.5, 13.4)[1] - on_screen(page, 52.51, 13.4)[1]
    east = on_screen(page, 52.5, 13.41)[0] - on_screen(page, 52.5, 13.4)[0]
    assert east / north == pytest.approx(math.cos(math.radians(52.5)), rel=0.005)


def test_it_pans_and_zooms_by_mouse_button_and_key(opened):
    page = opened()
    width, ((left, _), (bottom, _)) = width_in_view(page), in_view(page)
    page.value("document.getElementById('canvas').focus()")
    page.press(Keys.RIGHT, Keys.UP)
    assert in_view(page)[0][0] == pytest.approx(left + width / 5) and in_view(page)[1][0] > bottom
    page.press("+")
    page.click("#zoom-in")
    assert width_in_view(page) == pytest.approx(width / 4)
    left = in_view(page)[0][0]
    page.point((500, 400), (450, 400), (400, 400), (300, 400))
    assert in_view(page)[0][0] > left and chosen(page) == "id 401"


def test_a_click_on_a_point_chooses_its_row(opened):
    page = opened()
    page.click("#zoom-all")
    page.point(on_screen(page, 50, 30), pressed=False)
    assert page.text("#tip").startswith("402 · outlier · score ")
    page.point(on_screen(page, 50, 30))
    assert (chosen(page), page.text("tr[aria-current] td")) == ("id 402", "402")


def test_a_repair_is_an_arrow_to_where_it_lands(opened):
    page = opened(fragment="#row=401")
    assert (drawn(page, "repair", 0), drawn(page, "repair")) == ([(-50, 10)], [(50, 10)])
    assert is_in_view(page, -50, 10) and is_in_view(page, 50, 10)
    # This one is out of range, so there is only where it lands.
    page.click("#next")
    assert (drawn(page, "repair"), drawn(page, "landing")) == ([], [(40, 120)])
    assert is_in_view(page, 40, 120)


def test_a_row_in_the_wrong_region_is_drawn_with_its_region(opened, db, name_sites):
    name_sites(db)
    page = opened(fragment="#row=7")
    region = db.execute("SELECT lat, lon FROM sites WHERE country = 'WW' AND id < 401 AND id <> 7")
    assert set(drawn(page, "region")) == set(region.fetchall())
    assert drawn(page, "toRegion", 0) == [(50.5, 17)]
    assert is_in_view(page, 50.5, 17) and is_in_view(page, 50, 9)


def test_a_jump_is_drawn_with_its_track(opened, db):
    db.execute(
        "CREATE TABLE ships AS SELECT n AS id, n % 2 AS ship, -n AS seen, "
        "50 + n / 1e3 + (n = 30)::int AS lat, 10 + n % 2 AS lon FROM generate_series(1, 60) AS n"
    )
    page = opened("ships", time_column="seen", partition_by=["ship"], fragment="#row=30")
    track = db.execute("SELECT lat::float8, lon FROM ships WHERE ship = 0 ORDER BY seen").fetchall()
    assert drawn(page, "track") == track and drawn(page, "repair") == [(50.03, 10)]
    assert page.texts("#shows button") == ["All 60", "Failing 1", "jump 1"]
    assert page.text("#scores") is None


def test_an_unscored_row_is_shown_in_its_surroundings(opened, db):
    db.execute("UPDATE sites SET kind = 'alone' WHERE id = 9")
    page = opened(partition_by=["kind"], fragment="#row=9")
    around = db.execute("SELECT lat, lon FROM sites WHERE id < 401").fetchall()
    assert "no score" in page.text("#summary")
    assert 20 < sum(is_in_view(page, *place) for place in around[::2]) * 2 < 300


def test_rows_across_the_antimeridian_are_drawn_together(opened, db):
    db.execute(
        "UPDATE sites SET lon = lon + CASE WHEN lon < 10 THEN 170 ELSE -190 END WHERE id <= 400"
    )
    page = opened()
    assert all(178 <= x <= 182 for x in layer(page, "dots", "x")) and width_in_view(page) < 30


def test_no_button_covers_the_plot(opened):
    page = opened(columns=["lon"])
    assert page.box("#picture .buttons")["bottom"] <= page.box("#plot")["top"]


def test_it_survives_a_window_with_no_room_for_it(opened):
    page = opened()
    before = in_view(page)[0]
    for size in ((1, 1), DESKTOP):
        page.resize(size)
        page.settle()
    soon(lambda: in_view(page)[0], pytest.approx(before))


def test_without_tiles_there_is_no_request(city, opened):
    page = opened()
    page.click("#zoom-all")
    assert page.value("performance.getEntriesByType('resource').map((each) => each.name)") == []
    assert page.one("meta[http-equiv]").get_attribute("content").endswith("img-src data: ")


def test_tiles_are_drawn_where_they_belong(city, opened, tile_server):
    address, asked = tile_server
    page = opened(tiles=address, tiles_credit="<b>Us</b>")
    soon(lambda: page.text("#map-credit"), "Street map: <b>Us</b>")
    z = int(asked[0].split("/")[1])
    x = (13.4 + 180) / 360 * 2**z
    y = (1 - math.asinh(math.tan(math.radians(52.5))) / math.pi) / 2 * 2**z
    tile = f"img[src$='/{z}/{int(x)}/{int(y)}']"
    soon(lambda: len(page.texts(tile)), 1)
    box = page.box(tile)
    place = (box["x"] + x % 1 * box["width"], box["y"] + y % 1 * box["height"])
    assert place == pytest.approx(on_screen(page, 52.5, 13.4), abs=3)
    assert len(set(asked)) == len(asked) < 40
