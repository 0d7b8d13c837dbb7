"""The typeahead's script by itself, with the test as its kernel and in charge of the clock."""

import pytest
from playwright.sync_api import expect

from tests.browser.lab import offline_page
from tests.support.results import MARKUP
from zeus_nb.notebook.typeahead import Typeahead

pytestmark = pytest.mark.xdist_group("browser")

MOUNT = """async (source) => {
  const widget = await import(`data:text/javascript,${encodeURIComponent(source)}`);
  window.sent = [];
  window.listeners = [];
  const model = {
    get: () => "",
    send: (message) => message.kind === "ping" || sent.push(message),
    on: (name, call) => name === "msg:custom" && listeners.push(call),
  };
  widget.default.render({ model, el: document.body });
}"""


class Box:
    def __init__(self, page):
        self.page = page
        self.input = page.get_by_role("combobox")
        self.options = page.get_by_role("option")

    @property
    def sent(self):
        return self.page.evaluate("sent")

    def search(self, text):
        self.input.fill(text)
        self.page.clock.run_for(280)
        return self.sent[-1]["request"]

    def reply(self, request, *names, error=None):
        hits = [{"id": name, "name": name, "subtitle": "a city", "entity_type": "cities", "score": 1} for name in names]
        self.page.evaluate(
            "reply => listeners.forEach(call => call(reply))", {"request": request, "hits": hits, "error": error}
        )


@pytest.fixture
def box(browser):
    page = offline_page(browser, "data:", [])
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.evaluate(MOUNT, str(Typeahead._esm))
    yield Box(page)
    page.close()


def test_it_searches_after_two_characters_and_a_pause(box):
    box.input.fill("d")
    box.page.clock.run_for(1000)
    for text in ("de", "den"):
        box.input.fill(text)
        box.page.clock.run_for(279)
    assert box.sent == []
    box.page.clock.run_for(1)
    assert [message["text"] for message in box.sent] == ["den"]
    box.page.clock.run_for(1000)
    expect(box.page.get_by_role("status")).to_have_text("Searching…")


def test_a_late_reply_is_dropped(box):
    first, second = box.search("do"), box.search("de")
    box.reply(second, "Denver")
    box.reply(first, "Dover")
    expect(box.options).to_have_text(["Denvera citycities"])
    third = box.search("da")
    box.input.press("Escape")
    box.reply(third, "Dallas")
    expect(box.options).to_have_count(0)
    expect(box.input).to_have_attribute("aria-expanded", "false")


@pytest.mark.parametrize("late", [("Denton", "Denver"), ("Denton",)])
def test_a_late_reply_keeps_the_highlight(box, late):
    box.reply(box.search("den"), "Denver", "Denton")
    box.input.fill("denv")
    box.input.press("ArrowDown")
    box.page.clock.run_for(280)
    box.reply(box.sent[-1]["request"], *late)
    box.input.press("Enter")
    assert box.sent[-1]["hit"]["id"] == "Denver"


def test_a_silent_kernel_is_told_until_it_answers(box):
    request = box.search("de")
    box.page.clock.run_for(3000)
    expect(box.page.get_by_role("alert")).to_contain_text("The kernel is not answering")
    box.reply(request, "Denver")
    expect(box.page.get_by_role("alert")).to_be_empty()


def test_the_match_is_highlighted_and_markup_stays_text(box):
    box.reply(box.search("sao pa"), "São Paulo", MARKUP)
    expect(box.options.locator("mark")).to_have_text(["São", "Pa"])
    expect(box.options.last).to_contain_text(MARKUP)
    expect(box.page.locator("img, script")).to_have_count(0)


def test_arrow_keys_move_round_the_list_and_enter_picks(box):
    box.reply(box.search("de"), "Denver", "Delhi")
    for key in ("ArrowDown", "ArrowUp", "ArrowUp"):
        box.input.press(key)
    active = box.page.get_by_role("option", selected=True)
    expect(active).to_contain_text("Delhi")
    expect(box.input).to_have_attribute("aria-activedescendant", active.get_attribute("id"))
    box.input.press("Enter")
    assert box.sent[-1]["hit"]["id"] == "Delhi"
    expect(box.input).to_have_value("Delhi")


def test_enter_with_nothing_highlighted_asks_and_leaving_does_not(box):
    box.reply(box.search("de"), "Denver")
    box.input.press("ArrowDown")
    box.input.fill("denver's size?")
    box.input.press("Enter")
    box.input.fill("and Delhi's?")
    box.input.blur()
    box.page.clock.run_for(1000)
    assert box.sent[1:] == [{"kind": "ask", "text": "denver's size?"}]


def test_an_error_is_shown(box):
    box.reply(box.search("de"), error="The server is unreachable.")
    expect(box.page.get_by_role("status")).to_have_text("The server is unreachable.")
