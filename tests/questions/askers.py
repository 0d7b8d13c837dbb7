"""The two ways to put a question: through `z.ask`, and as one bare request for SQL."""

import os
import re
from dataclasses import dataclass

import httpx
import pandas as pd

import zeus_nb as zn
from zeus_nb.sql import readable_name

_PROMPT = """\
You write DuckDB SQL. These are the tables:

{tables}

Reply with one SELECT statement that answers the user's question, in a ```sql code block, and nothing else.
If the tables cannot answer it, reply with the word UNANSWERABLE."""
_CODE_BLOCK = re.compile(r"```(?:sql)?(.*?)(?:```|\Z)", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Attempt:
    df: pd.DataFrame | None
    """None if no answer was given."""
    text: str = ""
    code: str = ""
    input_tokens: int = 0
    output_tokens: int = 0


def ask(z, question):
    answer = z.ask(question)
    try:
        df = answer.df if answer.ok else None
    except zn.ZeusError:  # A sentence with no rows behind it was still given as an answer.
        df = pd.DataFrame()
    usage = answer.usage
    return Attempt(
        df=df, text=answer.text, code=answer.code, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
    )


@dataclass(frozen=True)
class Baseline:
    """The model asked once for SQL, with the table definitions and their keys. SQL that fails is no answer."""

    model: str
    base_url: str

    def __call__(self, z, question):
        prompt = _PROMPT.format(tables="\n".join(_definition(z.schema, table) for table in z.schema.tables))
        reply = self._complete([{"role": "system", "content": prompt}, {"role": "user", "content": question}])
        said = (reply["choices"][0]["message"]["content"] or "").rpartition("</think>")[2]
        sql = (block[1] if (block := _CODE_BLOCK.search(said)) else said).strip()
        try:
            df, text = z.sql(sql), ""
        except zn.ZeusError as error:
            df, text = None, str(error)
        usage = reply.get("usage") or {}
        read, written = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
        return Attempt(df=df, text=text, code=sql, input_tokens=read, output_tokens=written)

    def _complete(self, messages):
        key = os.environ.get("ZEUS_NB_TEST_API_KEY")
        response = httpx.post(
            f"{self.base_url.rstrip('/')}/chat/completions",
            json={"model": self.model, "messages": messages, "temperature": 0, "max_tokens": 1024},
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=900,
        )
        return response.raise_for_status().json()


def _definition(schema, table):
    lines = []
    for column in table.columns:
        line = f"{readable_name(column.name)} {column.type}" + " PRIMARY KEY" * (column.name == table.id_column)
        if key := schema.key(table.name, column.name):
            line += f" REFERENCES {readable_name(key.target)}({readable_name(key.target_column)})"
        lines.append(line)
    return f"CREATE TABLE {readable_name(table.name)} ({', '.join(lines)});"
