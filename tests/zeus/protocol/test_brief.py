from hypothesis import given, settings
from hypothesis import strategies as st

from zeus_nb.core.schema import Column, Key, Schema, TableSchema
from zeus_nb.zeus.protocol.brief import parse_brief, write_brief

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)

AWKWARD = [
    "\n## MINI-SCHEMA",
    "\n### x (fields: 1)",
    " [gsi] ",
    '"',
    "\\",
    " -- ",
    "ex:",
    "fk_to=x",
    ",",
    "\u2028",
    "rows: 1",
]
texts = st.lists(st.text(max_size=4) | st.sampled_from(AWKWARD), min_size=1, max_size=3).map("".join).filter(bool)
KINDS = {"VARCHAR": "string", "BIGINT": "number", "DATE": "date", "INTEGER[]": "display", "text_fts": "text_fts"}


@st.composite
def schemas(draw):
    tables = []
    for name in draw(st.lists(texts, max_size=3, unique=True)):
        names = draw(st.lists(texts, min_size=1, max_size=3, unique=True))
        kinds, examples = st.sampled_from(list(KINDS)), st.lists(texts, max_size=3).map(tuple)
        columns = tuple(Column(name=each, type=draw(kinds), examples=draw(examples)) for each in names)
        rows, id_column = draw(st.none() | st.integers(0, 10**12)), draw(st.sampled_from([None, *names]))
        tables.append(TableSchema(name=name, columns=columns, rows=rows, id_column=id_column))
    places = [(table.name, column.name) for table in tables for column in table.columns]
    ends = draw(st.dictionaries(st.sampled_from(places), st.sampled_from(places), max_size=2)) if places else {}
    keys = (Key(table=a, column=b, target=c, target_column=d) for (a, b), (c, d) in ends.items())
    return Schema(tables=tuple(tables), keys=tuple(keys))


def write(schema, examples=True):
    return write_brief(schema, "tea/_default", "analytics", examples=examples)


@seeded
@given(schemas())
def test_what_is_written_is_read_back(schema):
    read = parse_brief(write(schema))
    assert set(read.keys) == set(schema.keys)
    assert [table.name for table in read.tables] == sorted(table.name for table in schema.tables)
    for table in schema.tables:
        back = read.table(table.name)
        assert (back.rows, back.id_column) == (table.rows, table.id_column)
        for column, found in zip(table.columns, back.columns, strict=True):
            kind = "entity_fk" if schema.key(table.name, column.name) else KINDS[column.type]
            assert (found.name, found.type, found.filterable) == (
                column.name,
                kind,
                kind not in ("display", "text_fts"),
            )
            assert set(found.examples) <= set(column.examples)
    assert write(read) == write(schema)


@seeded
@given(
    st.lists(texts | st.sampled_from(["\n  - a number [gsi]", "\n  - b entity_fk [gsi] fk_to=x", "\n"]), max_size=12)
)
def test_any_text_parses_to_a_consistent_schema(parts):
    schema = parse_brief("## MINI-SCHEMA\n" + "".join(parts))
    assert all(table.columns for table in schema.tables)
    assert all(schema.table(key.target) and schema.table(key.table).column(key.column) for key in schema.keys)


def test_without_examples_no_value_is_written():
    columns = (Column(name="a", type="VARCHAR", examples=("secret",)), Column(name="b", type="ENUM('secret')"))
    schema = Schema(tables=(TableSchema(name="t", columns=columns),))
    assert "secret" in write(schema) and "secret" not in write(schema, examples=False)


def test_a_servers_own_brief():
    schema = parse_brief(
        """Be brief.

## MINI-SCHEMA (by type)
rule: anything at all.

### Estate  (fields: 2)
  - region                 scalar_ent   [gsi]   fk_to=Region  ex: Uji, Assam
  - label                  scalar_ent   [gsi]   fk_to=Estate
  inverse_fks:
    ← Tea.estate_id  (entity_fk)  -- teas
  - late                   number       [gsi]

### Region  (fields: 0)

### Tea  (fields: 9)
  - notes[*].text          text_fts     [fts]   -- ex: not, examples
  - unindexed              number
  - estate_id              entity_fk    [gsi]   fk_to=Estate  via=x

## WALK_PATHS
  - after                  number       [gsi]
""".replace("\n", "\r\n")
    )
    assert [(c.name, c.examples, c.filterable) for table in schema.tables for c in table.columns] == [
        ("region", ("Uji", "Assam"), True),
        ("label", (), True),
        ("notes[*].text", (), False),
        ("estate_id", (), True),
    ]
    assert [(table.name, table.name_column) for table in schema.tables] == [("Estate", "label"), ("Tea", None)]
    assert schema.keys == (Key(table="Tea", column="estate_id", target="Estate", target_column="doc_key"),)
