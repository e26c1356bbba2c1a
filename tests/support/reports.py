"""Read an open report: its table, its counts, and what is drawn on its canvas."""

import math

from selenium.webdriver.support.select import Select

from tests.support.browsers import soon


def column(page, title, table="table"):
    """The cells of the rows that are in the page."""
    at = page.texts(f"#{table} th").index(title) + 1
    return page.texts(f"#{table} tbody td:nth-child({at})")


def totals(page):
    return [int(text.replace(",", "")) for text in page.texts("#totals dd")]


def chosen(page):
    return page.text("#detail h2")


def show(page, rows):
    page.click(f"#shows [value={rows}]")


def narrow(page, facet, start):
    options = Select(page.one(f"select[aria-label={facet}]")).options
    next(option for option in options if option.text.startswith(start)).click()
    page.settle()


def search(page, text, found):
    page.one("#search").clear()
    page.one("#search").send_keys(text)
    soon(lambda: totals(page)[-1], found)


def layer(page, name, field):
    return page.value(f"[...report.layers.{name}.data.{field}]")


def latitude_at(y):
    return math.degrees(math.atan(math.sinh(math.radians(y))))


def drawn(page, name, ends=""):
    """The (latitude, longitude) of a map's points, or with `ends` of 0, their lines' other ends."""
    pairs = zip(layer(page, name, f"y{ends}"), layer(page, name, f"x{ends}"), strict=True)
    return [(round(latitude_at(y), 6), round(x, 6)) for y, x in pairs]


def in_view(page):
    """[left, right] and [bottom, top], in the units of the plot."""
    return page.value(
        "['x_range', 'y_range'].map((n) => report.view.model[n]).map((r) => [r.start, r.end])"
    )


def width_in_view(page):
    (left, right), _ = in_view(page)
    return right - left


def on_screen(page, *coordinates):
    x, y = page.value(
        "report.onScreen(report.positionOf(arguments[0], arguments[1]))",
        coordinates,
        coordinates[-1],
    )
    box = page.box("#plot")
    return box["x"] + x, box["y"] + y


def is_in_view(page, *coordinates):
    (x, y), box = on_screen(page, *coordinates), page.box("#plot")
    return box["left"] < x < box["right"] and box["top"] < y < box["bottom"]
