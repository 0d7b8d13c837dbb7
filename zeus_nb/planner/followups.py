"""Reads a fragment such as "and by month?" as a change to the question before it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from zeus_nb.planner import query as q
from zeus_nb.planner.items import Item, Scope, unplaced
from zeus_nb.planner.nouns import GROUPING
from zeus_nb.planner.periods import Named
from zeus_nb.planner.request import NOUNS
from zeus_nb.planner.tagger import Tagged

_CONDITIONS = ("test", "during")
_MEASURED = ("figure", "measure")
_CUES = ("and", "again", "only", "also")


def is_fragment(tags: Sequence[Tagged], strictly: bool) -> bool:
    """Whether a question opens as a follow-up does, or refers back. `strictly` leaves out what could stand alone."""
    senses = [tag.senses[0] for tag in tags]
    content = [sense for sense in senses if sense.kind != "small"]
    named = next((place for place, sense in enumerate(content) if sense.table), len(content))
    if any(sense.kind == "pronoun" for sense in content[:named]):
        return True
    for place, tag in enumerate(tags[:-1]):
        is_first_thing = not any(sense.kind in ("table", "entity") for sense in senses[:place])
        if (
            tag.span.text.lower().endswith(("those", "these"))
            and tags[place + 1].may_be("table", "entity")
            and is_first_thing
        ):
            return True
    is_cued = senses[0].kind == "small" and senses[0].value in _CUES
    if strictly:
        return is_cued and all(sense.kind in ("by", "value", "period") for sense in content[:1]) and len(content) < 3
    is_group = bool(content) and content[0].kind in ("by", "not") and len(content) < 4
    return is_cued or is_group or any(sense.kind == "small" and sense.value == "again" for sense in senses)


def continued(old: Sequence[Item], new: Sequence[Item], scope: Scope) -> list[Item]:
    """The items of the earlier question, with those of the follow-up added or put in place of their like."""
    pronoun = next((item for item in new if item.kind == "pronoun"), None)
    is_added = any(item.after("also") for item in new)
    is_cued = bool(new) and new[0].after(*_CUES)
    changes = [
        replace(item, lead=item.lead - {*_CUES}) if item is new[0] else item for item in new if item is not pronoun
    ]
    asked = [item for item in changes if item.kind in (*_MEASURED, *NOUNS) and not item.after(*GROUPING)]
    is_whole = bool(asked) and (pronoun is not None or not is_cued)
    if is_whole and pronoun and any(item.kind in ("extreme", "commonest", "limit") for item in old):
        raise unplaced(pronoun, why="a figure over a ranking takes separate questions")
    items = _about_same_rows(old, changes, scope, pronoun) if is_whole else list(old)
    for item in changes:
        if item.kind in _CONDITIONS:
            items = _with_condition(
                items, item, old, is_swap=is_cued and new[0].after("and", "again") and len(changes) == 1
            )
        elif not is_whole:
            items = _with_change(items, item, old, is_added)
    return items


def _about_same_rows(old: Sequence[Item], new: Sequence[Item], scope: Scope, pronoun: Item | None) -> list[Item]:
    """ "How many of them are active?" keeps the earlier conditions, and counts what was listed or counted."""
    subject = next(
        (item for item in old if (item.kind == "thing" and not item.after(*GROUPING)) or item.after("counted")), None
    )
    asked = [item for item in new if item.kind not in _CONDITIONS]
    if subject and pronoun:
        count = subject.value if subject.kind == "figure" else scope.count(subject.value)
        asked = [replace(item, value=count) if item.after("alone") else item for item in asked]
        if subject.kind == "thing" and not any(item.after("counted") or item.kind == "thing" for item in asked):
            asked.append(replace(subject, lead=frozenset({"of"})))
    grouped = [item.value for item in new if item.after(*GROUPING)]
    kept = [item for item in old if item.kind in _CONDITIONS and getattr(item.value, "left", None) not in grouped]
    return [*asked, *kept]


def _with_condition(items: list[Item], new: Item, old: Sequence[Item], is_swap: bool) -> list[Item]:
    """A condition takes the place of one about the same column. Any other is added."""
    rivals = [item for item in items if item in old and item.kind == new.kind and _about(item) == _about(new)]
    values = [item for item in old if item.kind == "test" and getattr(item.value, "operator", "") == "="]
    if (
        is_swap
        and not rivals
        and values
        and getattr(new.value, "operator", "") == "="
        and not new.after("in", "for", "with")
    ):
        raise unplaced(new, why=f"it may take the place of “{values[0].span.text}” or be added to it")
    if rivals and new.kind == "during":
        new = replace(new, value=replace(new.value, time=new.value.time or rivals[0].value.time))
        match rivals[0].value.periods, new.value.periods:
            case (Named() as before,), (Named() as after,) if not (before.weekdays or after.weekdays):
                # After "March 2020", "April" is April 2020 and "2021" is March 2021.
                period = replace(before, year=after.year) if after.unit == "year" else after.completed(before)
                new = replace(new, value=replace(new.value, periods=(period,)))
    place = items.index(rivals[0]) if rivals else len(items)
    return [
        *items[:place],
        replace(new, lead=rivals[0].lead) if rivals else new,
        *(i for i in items[place:] if i not in rivals),
    ]


def _about(item: Item) -> object:
    if item.kind == "during":
        return item.value.periods[0].unit == "weekday"
    return set(q.fields_in(item.value))


def _with_change(items: list[Item], new: Item, old: Sequence[Item], is_added: bool) -> list[Item]:
    earlier = [item for item in items if item in old]
    is_ranked = any(item.kind in ("extreme", "commonest", "sort") for item in earlier)
    if new.kind in _MEASURED and (is_ranked or not new.after(*GROUPING)):
        like = [item for item in earlier if item.kind in _MEASURED]
        new = _same_figure(like[0], new) if like else new
    elif new.kind == "function":
        like = [item for item in earlier if item.kind in _MEASURED and not item.after("counted", *GROUPING)]
        if not like:
            raise unplaced(new)
        new = like[0].but(
            "figure",
            q.Aggregate(new.value, like[0].value.of if isinstance(like[0].value, q.Aggregate) else like[0].value),
        )
    elif new.after(*GROUPING):
        like = [item for item in earlier if item.after(*GROUPING) and item.kind in NOUNS]
        if not like and is_ranked and not new.after("each", "per"):
            # After a ranking, "and by month?" asks for the same figure by month.
            ranked = [
                i
                for i in earlier
                if i.kind in ("extreme", "commonest", "number") or (i.kind in NOUNS and not i.is_rows)
            ]
            items = [replace(item, lead=item.lead - {"by"}) for item in items if item not in ranked]
    elif new.kind in NOUNS:
        like = [item for item in earlier if item.kind in NOUNS and not item.is_rows and not item.after("implied")]
        if len(like) != 1:
            raise unplaced(new, why="it is not clear what it takes the place of")
        new = replace(new, lead=like[0].lead)
    else:
        like = [item for item in earlier if item.kind == new.kind]
    if is_added or not like:
        return [*items, new]
    return [new if item is like[0] else item for item in items if item is like[0] or item not in like]


def _same_figure(old: Item, new: Item) -> Item:
    """After "average sales", "and profit?" is the average profit."""
    if (
        new.kind == "measure"
        and isinstance(old.value, q.Aggregate)
        and old.after("stated")
        and not q.is_figure(old.value.of)
    ):
        return replace(new, kind="figure", value=replace(old.value, of=new.value), lead=old.lead)
    return replace(new, lead=(new.lead - set(GROUPING)) | (old.lead & {*GROUPING}))
