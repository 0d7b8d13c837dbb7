"""A notebook in real JupyterLab, with no network: run, used, interrupted, saved and exported."""

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.browser.lab import offline_page
from tests.support.model_server import Hang, ModelServer, finish, sql
from tests.support.results import MARKUP

pytestmark = pytest.mark.xdist_group("browser")

RANKING = "select name, sales from shops order by sales desc"
SENTENCE = "**Denver** sold $30 and Dover $20, against a goal of 99."
HOSTILE = f"{MARKUP} ![x](http://elsewhere.test/x.png)"
CELLS = {
    "connect": f"""%load_ext zeus_nb
import pandas as pd, zeus_nb as zn
shops = pd.DataFrame({{"id": [1, 2, 3], "name": ["Denver", "Dover", {MARKUP!r}], "sales": [30, 20, 10]}})
z = %zeus connect shops
%zeus model scripted --base-url URL""",
    "ask": "%%zeus ask -a best\nWhich shops sell most?",
    "trace": "%zeus trace",
    "markup": f"%%zeus ask\nRepeat {MARKUP}",
    "lint": f"""rules = ["Always use find before search.", {"Never use find. " + MARKUP!r}]
zn.lint({{"guidance": {{"injections": {{"business_logic": rules}}}}}})""",
    "search": """import ipywidgets
box, label = z.typeahead(), ipywidgets.Label()
ipywidgets.dlink((box, "selected"), (label, "value"), lambda hit: f"Picked {hit and hit.name}")
ipywidgets.VBox([box, label])""",
    "figure": "best.chart",
    "doctor": "%zeus doctor",
}
AT = {name: index for index, name in enumerate(CELLS)}


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def notebook(lab, model):
    """The notebook after Run All."""
    # The model is asked to mend a figure that is not in the rows, and here it insists.
    model.script(lambda body: reply_to(body["messages"]))
    notebook = lab.open("report", [cell.replace("URL", model.url) for cell in CELLS.values()])
    notebook.choose("Run", "Run All Cells")
    ending = notebook.output(AT["doctor"]).locator(".zn-title")
    ending.or_(notebook.page.locator("[data-mime-type$=stderr], [data-mime-type$=error]")).first.wait_for()
    expect(ending, notebook.panel.inner_text()).to_contain_text("no problem found")
    return notebook


def reply_to(messages):
    asked = " ".join(message["content"] for message in messages if message["role"] == "user")
    has_rows = any(message["role"] == "tool" for message in messages)
    if "word OK" in asked:
        return "OK"
    if not has_rows:
        return sql(RANKING)
    if "slowly" in asked:
        return Hang(after="Let me think about that for a while.")
    return finish(HOSTILE if "Repeat" in asked else SENTENCE)


def check_report(page):
    """What a reader must see, wherever the notebook is opened."""
    card = page.locator(".zn:has(.zn-sentence)").first
    expect(card.locator(".zn-sentence")).to_have_text("Denver sold $30 and Dover $20, against a goal of 99.")
    expect(card.locator(".zn-warning")).to_contain_text("99")
    expect(card.locator(".zn-rows td")).to_have_text(["Denver", "30", "Dover", "20", MARKUP, "10"])
    expect(card.get_by_alt_text("Bar chart of sales by name")).to_have_js_property("naturalWidth", 540)
    expect(card.get_by_alt_text("Bar chart of sales by name")).to_be_visible()
    expect(page.locator(".zn > .zn-timeline").first).to_contain_text(RANKING, use_inner_text=True)
    expect(page.locator(".zn-rules").first).to_contain_text(f"Never use find. {MARKUP}", use_inner_text=True)
    expect(page.locator(".zn-sentence").nth(1)).to_have_text(HOSTILE)
    expect(page.locator(".zn script, .zn img:not(.zn-chart)")).to_have_count(0)


def test_run_all_shows_every_view_and_fetches_nothing(lab, notebook):
    check_report(notebook.panel)
    answer = notebook.output(AT["ask"])
    expect(answer.locator(".jp-OutputArea-child")).to_have_count(1)
    expect(answer.locator("mark")).to_have_text("99")
    query = answer.locator("details pre").first
    expect(query).to_be_hidden()
    answer.locator("summary").first.click()
    expect(query).to_be_visible()
    expect(notebook.output(AT["figure"]).locator(".ytick")).to_contain_text([MARKUP[:40], "Dover", "Denver"])
    assert lab.refused == []


def test_type_pick_and_ask(notebook, model):
    output = notebook.output(AT["search"])
    box, requests = output.get_by_role("combobox"), len(model.requests)
    box.press_sequentially("denv")
    expect(output.get_by_role("option").first.locator("mark")).to_have_text("Denv")
    box.press("ArrowDown")
    box.press("Enter")
    expect(output.locator(".zn-record")).to_contain_text("sales 30")
    expect(output).to_contain_text("Picked Denver")
    box.fill("dov")
    output.get_by_role("option").filter(has_text="Dover").click()
    expect(output).to_contain_text("Picked Dover")
    assert len(model.requests) == requests
    box.fill("Who sells best?")
    box.press("Enter")
    expect(output.locator(".zn-sentence")).to_contain_text("Denver sold $30")
    expect(output.locator(".zn-chart")).to_be_visible()


def test_interrupt_stops_a_question_and_the_kernel_goes_on(notebook, model):
    asking = notebook.run_new_cell("%zeus ask Think slowly")
    expect(asking.locator(".zn-draft")).to_contain_text("Let me think")
    notebook.choose("Kernel", "Interrupt Kernel")
    expect(asking).to_contain_text("Interrupted")
    expect(asking.locator("progress, .zn-draft, .zn-sentence")).to_have_count(0)
    assert model.client_left.wait(60)
    expect(notebook.run_new_cell("%zeus sql select sum(sales) + 1000 as n from shops")).to_contain_text("1060")


def test_the_exported_notebook_is_the_report_offline(browser, notebook, tmp_path):
    exported = tmp_path / "report.html"
    exported.write_text(HTMLExporter().from_notebook_node(notebook.save())[0], encoding="utf-8")
    refused = []
    page = offline_page(browser, "file:", refused, java_script_enabled=False)
    page.goto(exported.as_uri())
    check_report(page)
    assert refused == []


def test_someone_elses_copy_shows_the_report_untrusted(lab, notebook):
    copy = notebook.save()
    copy.metadata["title"] = "A change that voids the signature"
    nbformat.write(copy, lab.folder / "copy.ipynb")
    panel = notebook.switch_to("copy.ipynb")
    check_report(panel)
    expect(panel.locator(".zn style")).to_have_count(0)
    notebook.switch_to("report.ipynb")
