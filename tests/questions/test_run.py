import json

from tests.questions import sets
from tests.questions.run import main


def test_a_run_is_scored_and_resumed(tmp_path, capsys):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "orders.csv").write_text("city,amount\nOslo,1\nLima,2\n")
    asked = {"How many orders?": [[2]], "Total amount": [[4]], "Why do people buy?": [[0]]}
    lines = [{"id": text, "db": "shop", "question": text, "answer": rows} for text, rows in asked.items()]
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, lines)))
    out = tmp_path / "out.jsonl"

    main([str(tmp_path), "--sample", "2", "--out", str(out)])
    main([str(tmp_path), "--out", str(out)])

    verdicts = sorted((result["id"], result["verdict"]) for result in sets.read_lines(out))
    assert verdicts == [("How many orders?", "right"), ("Total amount", "wrong"), ("Why do people buy?", "declined")]
    assert "66.7%" in capsys.readouterr().out
