"""A question set: a folder with `questions.jsonl`, perhaps `unanswerable.jsonl`, and one database for each `db`."""

import json
import random
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Question:
    id: str
    db: str
    text: str
    answers: tuple
    """Each set of rows that counts as right. With none, the right thing is to decline."""
    kind: str
    instructions: str = ""


def read_lines(path):
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return [json.loads(line) for line in lines if line.strip()]


def load(folder, dbs=(), sample=None, seed=0):
    """The questions, those of one database together so that a model's server can reuse the prompt's prefix."""
    lines = read_lines(folder / "questions.jsonl") + read_lines(folder / "unanswerable.jsonl")
    questions = [_question(line) for line in lines if not dbs or line["db"] in dbs]
    if sample is not None and sample < len(questions):
        questions = random.Random(seed).sample(questions, sample)
    return sorted(questions, key=lambda question: (question.db, question.id))


def database(folder: Path, db):
    """What to connect: a SQLite file, or the CSV files of a folder."""
    return sorted((folder / db).glob("*.csv")) or folder / f"{db}.sqlite"


def _question(line):
    if "answer" not in line:
        return Question(line["id"], line["db"], line["question"], (), "unanswerable")
    kind = {True: "one table", False: "several tables", None: "answerable"}[line.get("single_table")]
    answers = (line["answer"], *line.get("alt_answers", ()))
    return Question(line["id"], line["db"], line["question"], answers, kind, line.get("instructions") or "")
