"""A notebook in real JupyterLab, with no network: run, used, interrupted, saved and exported."""

import re

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbconvert import HTMLExporter, LatexExporter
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
    "warning": 'import warnings\nwarnings.warn("A title row was passed over.", zn.ZeusWarning)',
    "background": "%zeus ask --background Which shops sell best?",
    "grid": """grid = z.explore(pd.DataFrame({"n": range(100_000), "name": ["even", "odd"] * 50_000}))
grid""",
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
    card = page.locator(".jp-OutputArea:has(.zn-sentence)").first
    expect(card.locator(".zn-sentence")).to_have_text("Denver sold $30 and Dover $20, against a goal of 99.")
    expect(card.locator(".zn-warning")).to_contain_text("99")
    expect(card.locator(".zn-rows td")).to_have_text(["name", "sales", "Denver", "30", "Dover", "20", MARKUP, "10"])
    expect(card.locator("img:visible, .js-plotly-plot").first).to_be_visible()
    expect(page.locator(".zn > .zn-timeline").first).to_contain_text(RANKING, use_inner_text=True)
    expect(page.locator(".zn-rules").first).to_contain_text(f"Never use find. {MARKUP}", use_inner_text=True)
    expect(page.locator(".zn-sentence").nth(1)).to_have_text(HOSTILE)
    expect(page.locator(".zn script, .zn img:not(.zn-chart)")).to_have_count(0)


def test_run_all_shows_every_view_and_fetches_nothing(lab, notebook):
    check_report(notebook.panel)
    answer = notebook.output(AT["ask"])
    expect(answer.locator(".jp-OutputArea-child")).to_have_count(3)
    expect(answer.locator("mark")).to_have_text("99")
    query = answer.locator("details pre").first
    expect(query).to_be_hidden()
    answer.locator("summary").first.click()
    expect(query).to_be_visible()
    expect(notebook.output(AT["figure"]).locator(".ytick")).to_contain_text(["Denver", "Dover", MARKUP[:20]])
    expect(notebook.output(AT["warning"]).locator(".zn-warning")).to_have_text("Warning: A title row was passed over.")
    expect(notebook.output(AT["background"]).locator(".js-plotly-plot .point")).to_have_count(3)
    assert lab.refused == []


def test_the_chart_hovers_and_zooms(notebook):
    chart = notebook.output(AT["ask"]).locator(".js-plotly-plot")
    chart.locator(".point").first.hover(force=True)
    expect(chart.locator(".hovertext")).to_contain_text("name: Denversales: 30")
    chart.locator("[data-title='Zoom in']").click()
    expect(chart.locator(".ytick", has_text="Denver")).to_have_count(0)


def test_the_grid_sorts_filters_searches_and_turns_pages(notebook):
    grid = notebook.output(AT["grid"])
    place, first = grid.get_by_role("status"), grid.locator("tbody td").first
    expect(place).to_have_text("1–50 of 100,000")
    grid.get_by_label("Last page").click()
    expect(first).to_have_text("99,950")
    grid.get_by_label("Search all columns").fill("odd")
    expect(place).to_have_text("1–50 of 50,000")
    grid.get_by_label("Filter n", exact=True).fill("lots")
    expect(grid).to_contain_text("The filter on n takes")
    grid.get_by_label("Filter n", exact=True).fill("<120")
    for expected in ("ascending", "descending"):
        grid.locator("th button").first.click()
        expect(grid.locator("th").first).to_have_attribute("aria-sort", expected)
    expect(first).to_have_text("119")
    grid.get_by_label("Next page").click()
    expect(place).to_have_text("51–60 of 60")
    expect(notebook.run_new_cell("len(grid.df), int(grid.df.n[0])")).to_contain_text("(60, 119)")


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


def test_jupyterlabs_own_export_has_the_words_the_chart_and_the_rows_and_no_css(notebook):
    notebook.save()
    with notebook.page.expect_download() as download:
        notebook.choose("File", "Save and Export Notebook As", "HTML")
        notebook.page.locator(".jp-Dialog .jp-mod-accept").click()
    exported = BeautifulSoup(download.value.path().read_text(encoding="utf-8"), "html.parser")
    answer = exported.select(".jp-CodeCell")[AT["ask"]].select_one(".jp-OutputArea")
    assert "&lt;details&gt;" in str(answer), "This is not the sanitised export."
    assert "Denver sold $30 and Dover $20" in answer.get_text()
    assert [cell.text for cell in answer.select(".zn-rows td")][:4] == ["name", "sales", "Denver", "30"]
    assert answer.img["src"].startswith("data:image/svg+xml;base64,")
    assert not re.search(r"\dpx|rgba\(", "".join(view.get_text() for view in exported.select(".zn")))


def test_the_latex_export_has_the_chart_without_inkscape(notebook):
    latex, resources = LatexExporter().from_notebook_node(notebook.save())
    charts = [name for name in resources["outputs"] if name.endswith(".pdf")]
    assert charts
    assert all(name in latex for name in charts)


def test_someone_elses_copy_shows_the_report_untrusted(lab, notebook):
    copy = notebook.save()
    copy.metadata["title"] = "A change that voids the signature"
    nbformat.write(copy, lab.folder / "copy.ipynb")
    panel = notebook.switch_to("copy.ipynb")
    check_report(panel)
    expect(panel.locator(".zn style")).to_have_count(0)
    notebook.switch_to("report.ipynb")


def test_the_ask_box_completes_clarifies_and_leaves_an_answer_that_is_saved_and_can_be_frozen(lab):
    trips = '{"airline": ["Mesa", "Delta"] * 3, "departure_delay": [9, 3] * 3, "arrival_delay": [5, 7] * 3}'
    opening = f"%load_ext zeus_nb\nimport pandas as pd\ntrips = pd.DataFrame({trips})\n%zeus connect trips"
    notebook = lab.open("box", [opening, "%zeus ask"])
    notebook.choose("Run", "Run All Cells")
    output = notebook.output(1)
    box = output.get_by_role("combobox")
    expect(output.get_by_role("group").get_by_role("button").first).to_be_visible()
    box.press_sequentially("average delay by air")
    expect(output.get_by_role("option")).to_have_text(["airlinecolumn of trips"])
    box.press("Tab")
    expect(box).to_have_value("average delay by airline ")
    box.press("Enter")
    expect(output.locator(".zn-stop")).to_contain_text("needs clarifying")
    expect(output.get_by_role("group").get_by_role("button")).to_have_count(2)
    output.get_by_role("button", name="arrival").click()
    expect(output.locator(".js-plotly-plot")).to_contain_text("arrival delay")
    assert "Delta" in "".join(part.data.get("text/html", "") for part in notebook.save().cells[1].outputs)

    notebook.run_new_cell("%zeus freeze")
    expect(notebook.cells.nth(3).locator(".cm-content")).to_contain_text("%%zeus sql --chart bar --x airline")

    refusal = notebook.run_new_cell("%zeus ask why is the sky blue?")
    expect(refusal.locator(".zn-stop")).to_be_visible()
    expect(refusal.locator("[data-mime-type$=error], [data-mime-type$=stderr]")).to_have_text("")

    notebook.choose("Kernel", "Restart Kernel…")
    notebook.page.locator(".jp-Dialog .jp-mod-accept").click()
    box.fill("total")
    expect(output).to_contain_text("The kernel is not answering")
    # The server cannot shut down while a kernel is restarting.
    expect(notebook.run_new_cell("6 * 7")).to_contain_text("42")
    notebook.page.close()
