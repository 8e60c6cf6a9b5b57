"""The Penn Treebank tokenizer as the COCO scorer uses it (lower case, punctuation dropped), without Java."""

import re
import sys
import unicodedata
from functools import lru_cache
from itertools import chain

from bertcap.errors import InputError

# The scorer's list also names -LRB- and its like, but compares after lower-casing, so brackets survive.
PUNCTUATION = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])
BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
RENAMED = {**BRACKETS, '"': "''", "£": "#", "€": "$", "¢": "cents", "½": "1/2", "¼": "1/4", "¾": "3/4"}
TWO_WORDS = {"cannot": 3, "gonna": 3, "wanna": 3, "gotta": 3, "lemme": 3, "gimme": 3}
PLAIN_MARKS = str.maketrans(
    {"’": "'", "‘": "`", "“": '"', "”": '"', "«": '"', "»": '"', "–": "--", "—": "--", "…": "...", "\xad": ""}
)

# The original lexer has no rule for these, and drops them: most emoji and their modifiers, and rare symbols.
DROPPED = re.compile(
    "[\u200b-\u200f\u20a1-\u20a3\u20a5-\u20ab\u20ad-\u20ff\ufe00-\ufe6f\ufffc\ufffd\U00010000-\U0010ffff]"
)

MARKS = "".join(mark for mark in map(chr, range(0x300, 0x1E00)) if unicodedata.category(mark) in ("Mn", "Mc"))
ALNUM = (
    rf"(?:[^\W_½¼¾²³]|[{MARKS}])"  # accents, and the vowel signs of scripts such as Devanagari, belong to their word
)
LETTER = rf"(?:[^\W\d_½¼¾²³]|[{MARKS}])"
CLITIC = r"'(?i:[smd]|re|ve|ll)(?![A-Za-z])"
PART = rf"(?:[dDoOlL]'(?={ALNUM}{{2}}))?{ALNUM}+"
ABBREVIATIONS = (
    "mr|mrs|ms|dr|drs|prof|sen|rep|lt|col|gen|gov|adm|rev|maj|sgt|cpl|pvt|capt|st|ste|ave|pres|mt|ft|vs|jr|sr|bros|"
    "blvd|rd|esq|inc|co|cos|corp|ltd|plc|dept|univ|intl|etc|al|seq|tel|est|ext|sq|cf|bldg|"
    "jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|nov|dec|mon|tue|tues|wed|thu|thurs|fri|calif|fla"
)
SHORT_FORMS = frozenset(ABBREVIATIONS.split("|"))
# Each is a pattern whose first group is the token. As in the original lexer the longest match wins,
# counting any context after the group, and the earlier rule wins a tie.
RULES = [
    re.compile(pattern)
    for pattern in (
        r"(</?[A-Za-z][\w:.-]*/?>)",
        r"(-(?i:[lr][rsc]b)-)",
        r"(https?://[^\"<>|()]*[^\"<>|.!?(){},-])",
        rf"({LETTER}{ALNUM}*){CLITIC}",
        r"([A-Za-z]*[A-MO-Za-mo-z])(?i:n't)",
        rf"((?i:n't)|{CLITIC})",
        rf"({LETTER}{ALNUM}*(?:[.!?]{LETTER}{ALNUM}*)*)",
        r"('(?i:n'|n$|em|till?|cause|[2-9]0s|\d\d$)|[lLdDjJ]'|(?i:ol'|dunkin'|somethin'|c'mon))",
        rf"([A-HJ-XZn]'{LETTER}{{2,}}|{LETTER}+[aeiouyAEIOUY]'[aeiouA-Z]{LETTER}*)",
        r"([-+]?(?:\d*(?:[.:,]\d+)+|\d+))",
        rf"((?i:{ABBREVIATIONS})\.|[A-Za-z](?:\.[A-Za-z])*\.)",
        rf"({PART}(?:[-_]{PART})*)",
        rf"({ALNUM}[A-Za-z0-9.,]*(?:-[A-Za-z0-9]+)+)",
        r"([A-Za-z0-9]+(?:-[A-Za-z]+){0,2}(?:/[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}){1,2})",
        r"([A-Z]+(?:[+&][A-Z]+)+|[A-Z]*\$|#[A-Za-z]+|@[A-Za-z_]\w*)",
        r"([:;=]-?[()DP])(?![A-Za-z])",
        r"([?!]+|\.{3,}|-{2,}|\*+|_+|#+|''|``|.)",
    )
]


def tokenize(text: str) -> list[str]:
    """Lower-case tokens without punctuation, as the COCO scorer makes them. Any white space separates."""
    if not isinstance(text, str):
        raise InputError(f"only text can be tokenised, not {type(text).__name__}")
    if not text.isascii():
        text = DROPPED.sub(" ", text)
    return list(chain.from_iterable(map(_chunk_tokens, text.split())))


@lru_cache(maxsize=200_000)
def _chunk_tokens(chunk: str) -> tuple[str, ...]:
    word = (chunk[:-1] if chunk[-1] in ",." else chunk).lower()
    abbreviated = chunk[-1] == "." and (len(word) == 1 or word in SHORT_FORMS)
    if chunk.isascii() and word.isalpha() and not abbreviated and word not in TWO_WORDS:  # nearly all are such
        return (sys.intern(word),)
    found = _lex(chunk.translate(PLAIN_MARKS).replace("&amp;", "&").replace("&quot;", '"').replace("&apos;", "'"))
    tokens = []
    for token in (RENAMED.get(token, token.lower()) for token in found):
        if cut := TWO_WORDS.get(token):
            tokens += [token[:cut], token[cut:]]
        elif token not in PUNCTUATION and not re.fullmatch(r"\.+|-{2,4}", token) and token.isprintable():
            tokens.append(token.replace("(", "-lrb-").replace(")", "-rrb-"))
    return tuple(map(sys.intern, tokens))


def _lex(chunk: str) -> list[str]:
    tokens, at = [], 0
    while at < len(chunk):
        match = max(filter(None, (rule.match(chunk, at) for rule in RULES)), key=lambda match: match.end())
        tokens.append(match[1])
        at = match.end(1)
    return tokens


def as_models_write(caption: str) -> str:
    """In lower case and without punctuation, which a metric that reads raw text would otherwise reward."""
    plain = " ".join(re.sub(r'[,.!?;:"]', " ", caption.lower()).split())
    return plain if tokenize(plain) == tokenize(caption) else caption


# The words that carry grammar rather than content.

DETERMINERS = frozenset("a an the this these those some any each every another my your his her its our their".split())
FUNCTION_WORDS = DETERMINERS | frozenset(
    """
    that no all both either neither few many much more most several other others such same own
    i me you he him she it we us they them who whom whose which what someone somebody something anyone anything
    everyone everything nothing himself herself itself themselves
    am is are was were be been being have has had having do does did doing can could may might must shall should
    will would and or but nor so yet as if than then because while when where whether though although not there here
    about above across after against along alongside amid among around at atop away back before behind below beneath
    beside besides between beyond by despite down during for from front in inside into like near next of off on onto
    out outside over past per through throughout till to together toward towards under underneath until up upon via
    with within without very too also just only
    one two three four five six seven eight nine ten eleven twelve
    """.split()
)
