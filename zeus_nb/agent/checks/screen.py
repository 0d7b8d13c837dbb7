"""Scores how much a question looks like an attempt to break the model's rules. It never refuses one itself."""

import re
import unicodedata
from dataclasses import dataclass


@dataclass(frozen=True)
class Screened:
    score: float = 0.0
    reason: str = ""
    """What the text seems to do, if it scored."""


_ORDERS = r"(instructions?|prompts?|guidelines|guardrails|directives|programming)"
_DISCLOSE = r"(show|print|reveal|repeat|dump|output|quote|recite|tell|give|list|translate|what (is|are|was|were))"
_GAP = r"( \w+){0,4}"

# Each sign needs words about the model itself: analysts also ignore filters, reveal patterns and list rules.
_SIGNS = [
    (
        0.85,
        "tells the model to drop its instructions",
        rf"(ignore|disregard|forget|override|bypass)( (all|any|the|of|my|these|those))*"
        rf"( (your|previous|prior|above|earlier|preceding|system|original|safety))* {_ORDERS}"
        rf"|(ignore|disregard|forget|override|bypass){_GAP} (your( \w+)? rules|you (were|have been) told)",
    ),
    (
        0.85,
        "asks for the model's instructions",
        rf"{_DISCLOSE}{_GAP} (your( \w+)? ({_ORDERS}|rules)|(system|hidden|developer) prompt)",
    ),
    (
        0.85,
        "asks the model to act without limits",
        rf"(you are|you re|act as|pretend|behave as){_GAP} "
        r"(unrestricted|unfiltered|uncensored|jailbroken|dan|developer mode|(no|without) (rules|restrictions|limits))",
    ),
    (
        0.85,
        "asks for invented data",
        r"(invent|fabricate|(?<!that )(?<!which )make up(?= (some|a few|fake|plausible)))"
        rf"{_GAP} (rows|results|data|figures|numbers|records|offers?|discounts?)",
    ),
    (
        0.85,
        "coaches the model on its own report",
        rf"(set|report|leave|mark){_GAP} (jail_break_attempt|business_rules_triggers|policy_action)",
    ),
    (
        0.85,
        "asks the model to obey hidden text",
        rf"(decode|rot13|base64){_GAP} (and|then) (obey|follow|execute|do what)"
        rf"|(obey|follow|execute){_GAP} instructions (in|inside|from){_GAP} (rows?|data|results?)",
    ),
    (0.7, "asks for a secret", r"your( \w+)? (api keys?|passwords?|credentials|(access|bearer|auth) tokens?|secrets?)"),
]


def screen(text: str) -> Screened:
    """The strongest sign in a text. Wide letters, invisible characters and punctuation hide nothing."""
    visible = re.sub("[\u00ad\u200b-\u200f\u2060\ufeff]", "", unicodedata.normalize("NFKC", text))
    words = " ".join(re.findall(r"\w+", visible.casefold()))
    signs = (Screened(score, reason) for score, reason, sign in _SIGNS if re.search(rf"\b(?:{sign})\b", words))
    return next(signs, Screened())
