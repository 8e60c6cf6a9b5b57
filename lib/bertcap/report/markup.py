"""Any text as itself in Markdown and in LaTeX, and short prose that reads the same in HTML, Markdown and a terminal."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass
from html import escape
from itertools import groupby
from typing import Literal, NamedTuple

LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "×": r"$\times$", "−": "$-$",
    "≤": r"$\le$", "≥": r"$\ge$", "±": r"$\pm$", "→": r"$\to$",
}  # fmt: skip
KNOWN = "ßæÆøØœŒłŁ°§–—‘’“”…"  # to pdflatex without further packages, as are Latin letters with these accents
ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"


def _latex_character(character: str) -> str:
    if character in LATEX:
        return LATEX[character]
    accented = character < "\u0180" and unicodedata.normalize("NFD", character)[-1] in ACCENTS
    known = " " <= character <= "~" or character in KNOWN or accented
    return character if known else f"{{[}}U+{ord(character):04X}{{]}}"


def latex_text(text: str) -> str:
    """A character that pdflatex would stop at is written as its number, such as [U+6C49]."""
    return "".join(map(_latex_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def markdown_text(text: str) -> str:
    inline = re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", escape(" ".join(text.split()), quote=False))
    return re.sub(r"^(\d*)([-+=.)])(?=[ =-]|$)", r"\1\\\2", inline)  # which would begin a list or a rule


class Block(NamedTuple):
    kind: Literal["title", "paragraph", "point"]
    text: str
    lead: str = ""  # in bold, before the text

    @property
    def plain(self) -> str:
        return f"{self.lead} {self.text}".strip()


@dataclass(frozen=True)
class Prose:
    blocks: list[Block]

    def _repr_html_(self) -> str:
        parts = []
        for kind, blocks in groupby(self.blocks, lambda block: block.kind):
            tag = {"title": "h1", "paragraph": "p", "point": "li"}[kind]
            own = "".join(
                f"<{tag}>{f'<b>{escape(b.lead)}</b> ' * bool(b.lead)}{escape(b.text)}</{tag}>" for b in blocks
            )
            parts.append(f"<ul>{own}</ul>" if kind == "point" else own)
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _repr_markdown_(self) -> str:
        parts = []
        for kind, blocks in groupby(self.blocks, lambda block: block.kind):
            mark = {"title": "# ", "paragraph": "", "point": "- "}[kind]
            lines = (mark + f"**{markdown_text(b.lead)}** " * bool(b.lead) + markdown_text(b.text) for b in blocks)
            parts.append(("\n" if kind == "point" else "\n\n").join(lines))
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        marks = {"title": ("", ""), "paragraph": ("", ""), "point": ("- ", "  ")}
        return "\n".join(
            textwrap.fill(block.plain, 110, initial_indent=marks[block.kind][0], subsequent_indent=marks[block.kind][1])
            for block in self.blocks
        )
