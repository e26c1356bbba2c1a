"""A report in a narrow window, under a finger."""

import pytest

from tests.support.browsers import PHONE, soon
from tests.support.reports import (
    chosen,
    in_view,
    width_in_view,
)

pytestmark = pytest.mark.system


def scrolled(page):
    return page.value("scrollY")


def swipe(page, selector, right, down):
    page.value("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", selector)
    page.settle()
    (x, y), before = page.middle(selector), scrolled(page)
    page.point(*((x + right * at / 6, y + down * at / 6) for at in range(7)), kind="touch")
    return before


def assert_scrolls(page, touched, before):
    """Firefox's driver sends its touches straight to the page, so they never scroll it."""
    assert page.value(f"getComputedStyle({touched}).touchAction") in ("auto", "pan-y")
    if page.driver.name != "firefox":
        soon(lambda: abs(scrolled(page) - before) > 30)


def test_nothing_is_too_wide_or_too_small(opened, db, name_sites):
    name_sites(db)
    page = opened(size=PHONE, fragment="#row=7")
    assert page.value("document.documentElement.scrollWidth") <= PHONE[0]
    controls = "[...document.querySelectorAll('button, select, input, tbody tr')]"
    shown = f"{controls}.filter((each) => each.checkVisibility())"
    assert min(page.value(f"{shown}.flatMap((e) => [e.offsetWidth, e.offsetHeight])")) >= 43


def test_a_tap_on_a_row_brings_the_map_and_its_problem_into_sight(opened):
    page = opened(size=PHONE)
    page.value("document.getElementById('listing').scrollIntoView()")
    page.settle()
    page.point(page.middle("#table tbody tr:nth-child(3) td"), kind="touch")
    soon(lambda: chosen(page), "id 402")
    for selector in ("#plot", ".hint", "#accept"):
        box = page.box(selector)
        assert 0 <= box["top"] < box["bottom"] <= PHONE[1]


@pytest.mark.parametrize("selector", ["#histogram", "#threshold"])
def test_a_swipe_over_the_scores_leaves_the_threshold(opened, selector):
    page = opened(size=PHONE)
    rule = page.text("#rule")
    before = swipe(page, selector, 8, 60)
    assert page.text("#rule") == rule
    assert_scrolls(page, f"document.querySelector('{selector}')", before)


def test_a_swipe_over_the_map_scrolls_the_page(opened):
    page = opened(size=PHONE)
    assert_scrolls(page, "report.view.canvas.events_el", swipe(page, "#plot", 8, -150))


def test_a_sideways_swipe_pans_the_map(opened):
    page = opened(size=PHONE)
    left = in_view(page)[0][0]
    swipe(page, "#plot", -120, 0)
    assert in_view(page)[0][0] > left + width_in_view(page) / 5


def test_a_finger_on_the_thumb_moves_the_threshold(opened):
    page = opened(size=PHONE)
    page.value("document.getElementById('scores').scrollIntoView()")
    page.settle()
    x, y = page.box("#histogram hr")["x"], page.middle("#threshold")[1]
    page.point(*((x + 20 * at, y) for at in range(6)), kind="touch")
    assert float(page.text("#rule").split()[-1]) > 5
