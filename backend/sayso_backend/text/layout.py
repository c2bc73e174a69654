"""Lines to running text: wrapped lines are joined, while headings, list items and table rows stand alone.

The text may arrive in any pieces. A line is held only until its opening shows what kind of line it is.
"""

import re
from typing import Literal

from sayso_backend.text.characters import LIST_MARK, PARAGRAPH_BREAK, SENTENCE_BREAK, UNSPACED
from sayso_backend.text.roman import roman_value
from sayso_backend.text.rules import rules
from sayso_backend.text.traced import EMPTY, Traced

_MAX_HEAD = 1000
_MAX_FRONT_MATTER = 5000
_SHORT_LINE = 40  # nobody wraps prose narrower than this, so a shorter line was ended on purpose

_Kind = Literal["prose", "item", "row", "heading"]

_CLOSED_BY: dict[_Kind, str] = {"heading": PARAGRAPH_BREAK, "row": SENTENCE_BREAK}
_LINE_END = re.compile(f"[\n{SENTENCE_BREAK}{PARAGRAPH_BREAK}]")
# A line's first letter and the character after it settle its kind, but for the kinds that are read whole.
_HEAD = re.compile(r"(?![ >]*+(?:```|~~~|[|#]|\[[^\]]*+(?:$|\]$|\]:)))(?:[\W\d_])*+(?:(?<=\[)[xX]\].|.[^\]])")
_YAML = r"""[\w"'-][\w"' -]*+:.*+\n(?:(?:[\w"'-][\w"' -]*+:.*+|[ #].*+|- .*+|)\n)*+"""
_FRONT_MATTER = re.compile(rf"\s*+--- *+\n{_YAML}(?:---|\.\.\.) *+\n")
_FRONT_MATTER_BEGUN = re.compile(rf"""\s*+(?:-{{0,2}}|--- *+(?:\n(?:[\w"' -]*+(?::.*+)?|{_YAML}.*+))?)""")
_INDENT = re.compile(r" *+")
_QUOTE = re.compile(r" *+(?:(?:> ?)+(?![\d=]) *+)?")
_FENCE = re.compile(r"(?:`{3,}|~{3,}) ?[\w+#.-]{0,20}")
_RULE = re.compile(r"[-=*_ ]{3,}")
_TABLE_RULE = re.compile(r"[-:| ]+")
_LINK_TARGET = re.compile(r"""\[[^\]^]+\]: <?(?:https?:|[/#.])\S*(?: ".*")?""")
_HEADING = re.compile(r"#{1,6} +")
_BULLET = re.compile(r"(?:[-*+–—] |[•‣⁃◦▪●] ?) *(?:\[[ xX]\] ?)?")
_NUMBER = re.compile(r"(\d{1,3})[.)] ")
_UNFINISHED = re.compile(
    r"(?:[,&]|\b(?:a|an|and|as|at|by|for|from|in|is|of|on|or|that|the|to|was|with|Mr\.|Mrs\.|Ms\.|Dr\."
    r"|St\.))$"
)
_MAY_NEED_NO_SPACE = re.compile(rf"(?:[{UNSPACED}，。、]|[a-z]-)$")
_NEEDS_NO_SPACE = re.compile(rf"[{UNSPACED}，。、]\n[{UNSPACED}]|[a-z]-\n[a-z]")
_title = rules(
    (r" #+ *$", ""),
    (r"^(?!L\b)[IVXL]+(?=[.:]| *$| [-–—])", lambda m: str(roman_value(m[0]) or m[0])),
    (r"^(\d{1,3})[.)](?= )", r"\1,"),
)
_cells = rules((r"^[| ]+|[| ]+$", ""), (r" ?\|[| ]*", ", "))


class Layout:
    def __init__(self, *, literal: bool) -> None:
        self._literal = literal
        self._held = EMPTY
        self._output: list[Traced] = []
        self._at_top = not literal
        self._kind: _Kind | None = None  # of the line under way
        self._line = ""  # its last characters
        self._previous = ""  # those of the line before, while the next might still continue it
        self._previous_kind: _Kind = "prose"
        self._after_tag = False
        self._in_code = False

    def feed(self, text: Traced, *, flush: bool = False) -> Traced:
        self._held += text
        if flush and self._held:
            self._held += Traced.standing_for("\n", self._held.spans[-1])
        if not self._at_top or self._pass_front_matter(flush):
            while self._held and (self._continue_line() if self._kind else self._open_line()):
                pass
        output, self._output = self._output, []
        return Traced.joined(output)

    def _pass_front_matter(self, flush: bool) -> bool:
        text = self._held.text
        if found := _FRONT_MATTER.match(text, 0, _MAX_FRONT_MATTER):
            self._take(found.end())
        elif not flush and len(text) < _MAX_FRONT_MATTER and _FRONT_MATTER_BEGUN.fullmatch(text):
            return False
        self._at_top = False
        return True

    def _take(self, count: int) -> Traced:
        taken, self._held = self._held[:count], self._held[count:]
        return taken

    def _put(self, sign: str, place: Traced) -> None:
        self._output.append(Traced.standing_for(sign, place.spans[0]))

    def _open_line(self) -> bool:
        text = self._held.text[:_MAX_HEAD]
        end = _LINE_END.search(text)
        line = text[: end.start()] if end else text
        head = _HEAD.match(line)
        if not (head or end or len(text) == _MAX_HEAD):
            return False
        start = self._held[:1]
        indented = text[0] == " "
        written = self._take(head.end() if head else len(line))
        marks = (_INDENT if self._in_code or self._literal else _QUOTE).match(written.text)
        assert marks
        opening = written[marks.end() :]
        if end and not head and self._is_marker(opening.text.rstrip(), end[0]):
            self._take(1)
            return True
        kind, said = self._classify(opening)
        may_wrap = self._previous_kind == "prose" or indented  # an item's later lines are indented
        if self._previous and kind == "prose" and _continues(self._previous, said.text, may_wrap):
            kind = self._previous_kind
            if not _NEEDS_NO_SPACE.search(f"{self._previous[-2:]}\n{said.text[:1]}"):
                self._put(" ", start)
        else:
            self._put(PARAGRAPH_BREAK if kind == "heading" else SENTENCE_BREAK, start)
        self._output.append(said)
        self._kind, self._line = kind, written.text.lstrip()
        return True

    def _is_marker(self, line: str, ending: str) -> bool:
        """Act on a whole line that has nothing to say."""
        markdown = not self._literal
        fence = markdown and _FENCE.fullmatch(line)
        if fence or not line or _RULE.fullmatch(line):
            self._in_code ^= bool(fence)
            if line or (ending == "\n" and not self._after_tag):
                ending = PARAGRAPH_BREAK
            self._put(SENTENCE_BREAK if ending == "\n" else ending, self._held)
            self._previous, self._after_tag = "", self._held.text[0] != "\n"
            return True
        return (
            ending == "\n" and markdown and bool(_TABLE_RULE.fullmatch(line) or _LINK_TARGET.fullmatch(line))
        )

    def _continue_line(self) -> bool:
        assert self._kind
        end = _LINE_END.search(self._held.text)
        text = self._take(end.start() if end else len(self._held))
        self._output.append(text)
        self._line = (self._line + text.text)[-_MAX_HEAD:]
        if end:
            self._after_tag = end[0] != "\n"
            closing = end[0] if self._after_tag else _CLOSED_BY.get(self._kind, "")
            self._previous, self._previous_kind = "" if closing else self._line.rstrip(), self._kind
            # A space lets a full stop end its sentence without waiting for the next line.
            self._put(
                closing or ("" if _MAY_NEED_NO_SPACE.search(self._previous[-2:]) else " "), self._take(1)
            )
            self._kind = None
        return True

    def _classify(self, line: Traced) -> tuple[_Kind, Traced]:
        if self._in_code:
            return "row", line
        if match := _BULLET.match(line.text):
            return "item", line[match.end() :]
        if self._literal:
            return "prose", line
        if match := _HEADING.match(line.text):
            return "heading", _title(line[match.end() :])
        # Wrapping can put the number that ends a sentence at the start of a line.
        previous = self._previous
        mid_sentence = (
            self._previous_kind == "prose" and len(previous) >= _SHORT_LINE and previous[-1].isalpha()
        )
        if (match := _NUMBER.match(line.text)) and (match[1] == "1" or not mid_sentence):
            mark = match.end(1)
            return "item", line[:mark] + line[mark : mark + 1].said_as(LIST_MARK) + line[mark + 1 :]
        if line.text.startswith("|"):
            return "row", _cells(line)
        return "prose", line


def _continues(previous: str, line: str, may_wrap: bool) -> bool:
    wrapped = may_wrap and len(previous) >= _SHORT_LINE
    return wrapped or line[:1].islower() or bool(_UNFINISHED.search(previous[-10:]))
