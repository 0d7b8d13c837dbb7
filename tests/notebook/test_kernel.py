import pandas as pd

from tests.support.kernels import notebook_of, plain, run_notebook
from tests.support.model_server import Hang, sql, text
from tests.support.shop import TOTAL, honest

CITIES = ["Oslo", "Lima", "Pune", "Kyiv", "Baku", "Rome", "Doha", "Riga", "Bern"]


def opening(llm):
    return f"%load_ext zeus_nb\n%zeus connect orders.csv\n%zeus model scripted --base-url {llm.url}"


def test_run_all_again_costs_nothing_and_an_edit_shows_only_new_figures(llm):
    sales = pd.DataFrame({"city": CITIES, "amount": [7001 + 100 * n for n in range(9)]})
    sales.to_csv("orders.csv", index=False)
    llm.script(honest(lambda question: TOTAL + f" where city = '{question[3:7]}'" * question.startswith("In")))
    questions = [*(f"In {city}?" for city in CITIES), "Overall?"]
    cells = [f"%%zeus ask -o df{n}\n{question}" for n, question in enumerate(questions)]

    def run_all():
        done = run_notebook(notebook_of(opening(llm), *cells, "print([eval(f'df{n}').to_dict() for n in range(10)])"))
        return [plain(cell) for cell in done.cells[1:]]

    first = run_all()
    assert len(llm.requests) == 20
    second = run_all()
    sales.loc[0, "amount"] = 555
    sales.to_csv("orders.csv", index=False)
    third = run_all()
    assert len(llm.requests) == 20
    assert second[-1] == first[-1]
    assert all("Replayed" in shown for shown in second[:-1])
    assert [n for n, shown in enumerate(third[:-1]) if "data changed" in shown] == [0, 9]
    assert "555" in third[0]
    assert "60,163" in third[9]
    assert not any(old in "".join(third).replace(",", "") for old in ("7001", "66609"))


def test_a_run_streams_into_one_output_and_nothing_hangs_without_a_keyboard(llm, shop):
    shop.to_csv("orders.csv", index=False)
    slow = text("The total is 2,573, as the rows show.", pace=0.1)
    llm.script([sql(TOTAL), slow, sql(TOTAL), slow, sql(TOTAL), "Which orders?"])
    done = run_notebook(
        notebook_of(
            opening(llm),
            "%zeus ask Total?",
            "%zeus ask --background -o later Total again?",
            "print(_.done, 'later' in globals())\nimport time\nwhile 'later' not in globals(): time.sleep(0.05)",
            "%zeus ask --permission ask And again?",
            "%zeus ask Some?",
        ),
        allow_errors=True,
    )
    _, streamed, background, meanwhile, denied, unclear = done.cells
    for cell in (streamed, background):
        assert [output.output_type for output in cell.outputs if output.data] == ["display_data"]
        assert "as the rows show" in cell.outputs[0].data["text/html"]
        assert "Draft" not in cell.outputs[0].data["text/html"]
    assert plain(meanwhile) == "False False\n"
    assert denied.outputs[-1].traceback == ["NoAnswerError: The question stopped as denied."]
    assert "Which orders?" in plain(unclear)


def test_ctrl_c_ends_in_one_line_and_the_question_resumes(llm, shop):
    shop.to_csv("orders.csv", index=False)
    llm.script([sql(TOTAL), Hang(), "It is 2,573."])
    interrupt = """
import os, signal, zeus_nb as zn
class Interrupt(zn.Hooks):
    def on_event(self, event):
        if isinstance(event, zn.ModelRequested) and event.round == 2 and not hasattr(self, "timer"):
            self.timer = __import__("threading").Timer(1, os.kill, (os.getpid(), signal.SIGINT))
            self.timer.start()
zn.current().options = zn.current().options.updated({"hooks": Interrupt()})
"""
    done = run_notebook(notebook_of(opening(llm), interrupt, "%zeus ask Total?", "%zeus resume"), allow_errors=True)
    assert done.cells[2].outputs[-1].traceback == ["Interrupted. %zeus resume carries the question on."]
    assert "It is 2,573." in plain(done.cells[3])
    assert len(llm.requests) == 3
