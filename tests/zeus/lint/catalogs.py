from zeus_nb.zeus.lint import lint
from zeus_nb.zeus.protocol.verbs import VERBS

BRIEF = """

## SCOPE BRIEF
scope: library/_default
Never use traverse.

## MINI-SCHEMA
### Book  (fields: 3)
  - name      string    [gsi]
  - pages     number    [gsi]
  - blurb     text_fts  [fts]
### Genre  (fields: 0)
"""


def catalog(*rules, paths=(), prompt="Answer from the data.", brief=BRIEF, **guidance):
    return {
        "messages": [{"role": "system", "content": prompt + brief}],
        "verbs": [{"type": "function", "function": {"name": name}} for name in VERBS],
        "guidance": {"injections": {"business_logic": list(rules)}, "optimal_paths": list(paths), **guidance},
    }


def effect(kind, tool, **fields):
    return {"effect": f"{kind}_tool", "tool": tool, **fields}


def step(name, verb="find", **params):
    return {"as": name, "verb": verb, "params": params}


def found(document, **switches):
    return [finding.check_id for finding in lint(document, **switches).findings]


def pairs(document, check_id):
    return {(one.rule_id_a, one.rule_id_b) for one in lint(document).findings if one.check_id == check_id}
