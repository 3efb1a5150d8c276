"""The grammar of bash and sh, as far as it says where values, pipelines and lines stand."""

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto

from fleetprof.spec.problems import Mistake

MOST_CHARACTERS = 128 * 1024
HOLE = "\0"  # stands for a value; no command line can hold one
_EXPANDED = "_"  # stands for what a variable or a substitution will give
_ENDS_WORD = r"(?![^\s;&|()<>])"
_BLANKS = r"(?:[ \t]|\\\n)*"
_CLOSER = rf"\)|;;|;&|(?:then|elif|else|fi|do|done|esac|\}}){_ENDS_WORD}"
_OPENER = rf"\(|(?:if|while|until|for|select|case|function|\{{|\[\[){_ENDS_WORD}"
_REDIRECTION = r"(?:\d+|\{\w+\})?(<<<|<<-?|&>>?|[<>]&|>[>|]|<>|[<>](?!\())"
_ORDINARY = r"[^\0\\'\"`$\s;&|()<>\[\]{}]+|[\s\S]"
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


class In(Enum):
    """Where a value may stand."""

    CODE = auto()
    DOUBLE_QUOTES = auto()
    SINGLE_QUOTES = auto()
    DOLLAR_QUOTES = auto()
    BRACES = auto()  # after the operator in ${name:-word} and its kin
    COMMENT = auto()
    HEREDOC = auto()
    QUOTED_HEREDOC = auto()


@dataclass
class Hole:
    at: int
    place: In
    after: str = ""  # "$", "\\" or "$name", if that would run on into the value
    is_arithmetic: bool = False
    hazard: str = ""  # why no quoting would hold here
    heredoc: "Heredoc | None" = None


@dataclass
class Word:
    """As a program would get it."""

    parts: list[str] = field(default_factory=list)
    holes: list[Hole] = field(default_factory=list)  # one for each HOLE in its text

    @property
    def text(self) -> str:
        return "".join(self.parts)


@dataclass
class Heredoc:
    delimiter: str
    delimiter_span: tuple[int, int]
    is_quoted: bool
    strips_tabs: bool
    span: tuple[int, int] = (0, 0)
    body: Word = field(default_factory=Word)


@dataclass
class Stage:
    """One command of a pipeline. A compound one has no words."""

    start: int
    end: int = 0
    words: list[Word] = field(default_factory=list)
    input: list[Word] = field(default_factory=list)  # here-documents and here-strings


@dataclass
class Pipeline:
    stages: list[Stage]
    is_left_alone: bool  # as a condition is, or one in the background: it has no say in the status
    in_function: bool


class _Unreadable(Exception):
    pass


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


@functools.lru_cache(256)  # a pool has the same text for every task
def parse(text: str) -> "Parsed":
    if len(text) > MOST_CHARACTERS:
        raise Mistake(
            f"it has more than {MOST_CHARACTERS // 1024} KiB of shell text. "
            "Put it in a script, and ship that with files or render."
        )
    return Parsed(text)


class Parsed:
    def __init__(self, text: str) -> None:
        self.text, self._at, self._end = text, 0, len(text)
        self.holes: dict[int, Hole] = {}
        self.pipelines: list[Pipeline] = []
        self.separators: set[str] = set()  # those of ";", "&" and "\n" that a command follows
        self.is_understood = True
        self._announced: list[Heredoc] = []
        self._not_arithmetic: set[int] = set()
        self._functions = 0
        try:
            self._whole_list()
        except (_Unreadable, RecursionError):
            self.is_understood, self.pipelines = False, []
            line = text.count("\n", 0, self._at) + 1
            for found in re.finditer(HOLE, text):
                hazard = f"in a command whose syntax is wrong near its line {line}"
                self.holes[found.start()] = Hole(found.start(), In.CODE, hazard=hazard)

    def holes_in(self, start: int, end: int) -> list[Hole]:
        return [self.holes[one.start()] for one in _compiled(HOLE).finditer(self.text, start, end)]

    def _peek(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self.text, self._at, self._end)

    def _take(self, pattern: str) -> str:
        found = self._peek(pattern)
        self._at = found.end() if found else self._at
        return found[0] if found else ""

    def _need(self, pattern: str) -> str:
        if not (found := self._take(pattern)):
            raise _Unreadable
        return found

    def _keyword(self, words: str) -> str:
        self._skip()
        return self._take(f"(?:{words}){_ENDS_WORD}")

    def _skip(self, newlines: bool = False) -> None:
        while True:
            self._take(_BLANKS)
            start = self._at
            if comment := self._take("#[^\n]*"):
                self._literal(Word(), start, comment, In.COMMENT)
            if not (newlines and self._take("\n")):
                return
            self._heredocs()

    @contextmanager
    def _within(self, end: int) -> Iterator[None]:
        """The shell finds the end of backticks or a here-document before it reads them."""
        outer, announced = self._end, self._announced
        self._end, self._announced = end, []
        try:
            yield
        finally:
            self._end, self._announced = outer, announced

    def _holes_since(self, start: int) -> list[Hole]:
        return self.holes_in(start, self._at)

    # Commands

    def _whole_list(self) -> None:
        self._list()
        if self._at < self._end:
            raise _Unreadable

    def _list(self, closer: str = "", is_tested: bool = False) -> str:
        first, separator = len(self.pipelines), ""
        self._skip(newlines=True)
        while self._at < self._end and not self._peek(_CLOSER):
            self.separators.update(separator)
            own = len(self.pipelines)
            self._pipeline()
            while self._take(r"&&|\|\|"):
                self._skip(newlines=True)
                self._pipeline()
            separator = self._take(";(?![;&])|&")
            if separator == "&":
                self._leave_alone(own)
            self._skip()
            separator = "\n" if self._peek("\n") else separator
            self._skip(newlines=True)
        if is_tested:
            self._leave_alone(first)
        return closer and self._need(closer)

    def _leave_alone(self, first: int) -> None:
        for pipeline in self.pipelines[first:]:
            pipeline.is_left_alone = True

    def _pipeline(self) -> None:
        first, is_negated = len(self.pipelines), False
        start = self._at
        while word := self._keyword("!|time(?: +-p)?|coproc"):
            is_negated |= not word.startswith("time")
        stages = [self._stage()]
        stages[0].start = start
        while self._take(r"\|(?!\|)&?"):
            self._skip(newlines=True)
            stages.append(self._stage())
        self.pipelines.append(Pipeline(stages, False, self._functions > 0))
        if is_negated:
            self._leave_alone(first)

    def _stage(self) -> Stage:
        stage = Stage(self._at)
        if opener := self._take(_OPENER):
            self._compound(opener)
        while True:
            stage.end = max(stage.end, self._at)
            self._skip()
            if found := self._peek(_REDIRECTION):
                self._at = found.end()
                self._redirection(found[1], stage)
            elif opener or not self._peek(r"[^\n;&|()]"):
                break
            else:
                stage.words.append(self._word())
        if len(stage.words) == 1 and self._take(r"\([ \t]*\)"):
            return self._function(Stage(stage.start))
        if stage.end == stage.start:
            raise _Unreadable
        return stage

    def _function(self, stage: Stage) -> Stage:
        self._skip(newlines=True)
        self._functions += 1
        stage.end = self._stage().end
        self._functions -= 1
        return stage

    def _compound(self, opener: str) -> None:
        if opener == "(":
            if not self._arithmetic():
                self._list(r"\)")
        elif opener == "{":
            self._list(r"\}")
        elif opener == "if":
            while opener in ("if", "elif"):
                self._list("then", is_tested=True)
                opener = self._list("elif|else|fi")
            if opener == "else":
                self._list("fi")
        elif opener in ("while", "until"):
            self._list("do", is_tested=True)
            self._list("done")
        elif opener in ("for", "select"):
            self._loop()
        elif opener == "case":
            self._case()
        elif opener == "[[":
            self._condition()
        else:
            self._skip()
            self._word()
            self._take(r"[ \t]*\([ \t]*\)")
            self._at = self._function(Stage(self._at)).end

    def _loop(self) -> None:
        self._skip()
        if not (self._take(r"\(") and self._arithmetic()):
            self._word()
            self._skip(newlines=True)
            if self._keyword("in"):
                self._skip()
                while not self._peek("[;\n]"):
                    self._word()
                    self._skip()
        self._skip()
        self._take(";")
        self._skip(newlines=True)
        self._list("done" if self._need(r"do|\{") == "do" else r"\}")

    def _case(self) -> None:
        self._skip()
        self._word()
        self._skip(newlines=True)
        self._need("in")
        self._skip(newlines=True)
        while not self._keyword("esac"):
            self._take(r"\(")
            while not self._take(r"\)"):
                self._skip()
                self._word()
                self._skip()
                self._take(r"\|")
            self._list()
            self._take(";;&?|;&")
            self._skip(newlines=True)

    def _condition(self) -> None:
        operands: list[tuple[str, list[Hole]]] = []
        self._skip(newlines=True)
        while not self._keyword(r"\]\]"):
            start = self._at
            if operands and operands[-1][0] == "=~":
                text = self._regular_expression()
            else:
                text = self._take("[&|()<>]") or self._word().text
            operands.append((text, self._holes_since(start)))
            self._skip(newlines=True)
        for at, (text, _) in enumerate(operands):
            for _, holes in operands[max(at - 1, 0) : at + 2] if text in _COMPARISONS else ():
                for hole in holes:
                    hole.is_arithmetic = True

    def _regular_expression(self) -> str:
        word = Word()
        while not self._peek(r"[ \t\n)]"):
            if self._take(r"\("):
                self._bracketed("(", ")")
            else:
                self._piece(word, In.CODE)
        return word.text

    def _redirection(self, operator: str, stage: Stage) -> None:
        self._skip()
        start, word = self._at, self._word()
        if operator == "<<<":
            stage.input.append(word)
        elif operator.startswith("<<"):
            if word.holes:
                raise _Unreadable
            is_quoted = bool(re.search(r"['\"\\]", self.text[start : self._at]))
            heredoc = Heredoc(word.text, (start, self._at), is_quoted, operator == "<<-")
            self._announced.append(heredoc)
            stage.input.append(heredoc.body)

    def _heredocs(self) -> None:
        announced, self._announced = self._announced, []
        for heredoc in announced:
            tabs = "\t*" if heredoc.strips_tabs else ""
            last = re.compile(f"^{tabs}{re.escape(heredoc.delimiter)}$\n?", re.MULTILINE)
            found = last.search(self.text, self._at, self._end)
            start, end = heredoc.span = self._at, found.start() if found else self._end
            if heredoc.is_quoted:
                self._literal(heredoc.body, start, self.text[start:end], In.QUOTED_HEREDOC)
            else:
                with self._within(end):
                    self._text(heredoc.body, In.HEREDOC, r"\Z")
            self._at = end
            for hole in self._holes_since(start):
                hole.heredoc = hole.heredoc or heredoc
            self._at = found.end() if found else end

    # Words

    def _word(self) -> Word:
        word, start = Word(), self._at
        while True:
            if self._take(r"[<>]\("):
                self._list(r"\)", is_tested=True)
            elif self._at > start and self._take(r"(?<==)\("):
                self._array()
            elif self._at > start and self._take(r"(?<=[?*+@!])\("):
                self._bracketed("(", ")")
            elif self._peek(r"\[[^\n\]]{0,200}\]\+?=") and re.fullmatch(r"\w*", word.text):
                self._subscript()
                word.parts.append("[]")
            elif self._peek(r"[^ \t\n;&|()<>]"):
                self._piece(word, In.CODE)
            elif self._at == start:
                raise _Unreadable
            else:
                return word

    def _array(self) -> None:
        self._skip(newlines=True)
        while not self._take(r"\)"):
            self._word()
            self._skip(newlines=True)

    def _piece(self, word: Word, place: In) -> None:
        """One quoted string, expansion, value or run of other text."""
        start, has_quotes = self._at, place in (In.CODE, In.BRACES)
        if self._at >= self._end:
            raise _Unreadable
        if after := self._take(r"(?:\\|\$(?:[A-Za-z_]\w*)?)?\0"):
            word.parts.append(_EXPANDED * (len(after) > 2))
            self._literal(word, self._at - 1, HOLE, place)
            word.holes[-1].after = after[:-1]
        elif escape := self._take(r"\\[\s\S]"):
            special = '$`\\"' if place is In.DOUBLE_QUOTES else "$`\\"
            is_dropped = has_quotes or escape[1] in special
            word.parts.append("" if escape[1] == "\n" else escape[is_dropped:])
        elif has_quotes and self._peek("'"):
            self._literal(word, start + 1, self._need("'[^']*'")[1:-1], In.SINGLE_QUOTES)
        elif has_quotes and self._peek(r"\$'"):
            quoted = self._need(r"\$'(?:[^'\\]|\\[\s\S])*'")
            self._literal(word, start + 2, quoted[2:-1], In.DOLLAR_QUOTES)
            for found in re.finditer(r"\\([\s\S])", quoted):
                if found[1] == HOLE:
                    self.holes[start + found.end() - 1].after = "\\"
        elif has_quotes and self._take(r'\$?"'):
            self._text(word, In.DOUBLE_QUOTES, '"')
        elif self._expansion(place):
            word.parts.append(_EXPANDED)
        else:
            word.parts.append(self._take(_ORDINARY))

    def _literal(self, word: Word, start: int, text: str, place: In) -> None:
        word.parts.append(text)
        for found in re.finditer(HOLE, text):
            at = start + found.start()
            self.holes[at] = Hole(at, place)
            word.holes.append(self.holes[at])

    def _text(self, word: Word, place: In, closer: str) -> None:
        while not self._peek(closer):
            self._piece(word, place)
        self._take(closer)

    def _expansion(self, place: In) -> bool:
        start = self._at
        if self._take(r"\$\("):
            if not self._arithmetic():
                self._substitution()
        elif self._take(r"\$\["):
            self._evaluated("[", "]")
        elif self._take(r"\$\{"):
            self._parameter(is_quoted=place is not In.CODE)
        elif self._peek("`"):
            self._backticks(start, self._need(r"`(?:[^`\\]|\\[\s\S])*`"))
        else:
            return bool(self._take(r"\$(?:[A-Za-z_]\w*|[\d$#?@*!-])"))
        return True

    def _substitution(self) -> None:
        start, first = self._at, len(self.pipelines)
        announced, self._announced = self._announced, []
        self._list(r"\)")
        self._announced = announced + self._announced
        # Bash 5.2 rewrites the text of $( ), and loses a ";" that follows a here-document in it.
        if _compiled("(?<!<)<<(?!<)").search(self.text, start, self._at):
            self._leave_alone(first)

    def _backticks(self, start: int, text: str) -> None:
        end = self._at
        if re.search(r'\\[`\\$"\0]', text):  # these are taken out before the text is read
            self._literal(Word(), start, text, In.CODE)
            for hole in self._holes_since(start):
                hole.hazard = "in backticks that hold escapes (write $( ) for them)"
            return
        self._at = start + 1
        with self._within(end - 1):
            self._whole_list()
        self._at = end

    def _parameter(self, is_quoted: bool) -> None:
        start = self._at
        self._literal(Word(), start, self._take(r"[#!]?(?:[\w\0]+|[@*$?#!-])?"), In.CODE)
        for hole in self._holes_since(start):
            hole.hazard = "in a variable's name"
        if self._peek(r"\["):
            self._subscript()
        if self._take(":(?![-=?+])"):
            self._evaluated("{", "}")
            return
        operand = Word()
        self._text(operand, In.BRACES, r"\}")
        for hole in operand.holes if is_quoted else ():
            if hole.place in (In.SINGLE_QUOTES, In.DOLLAR_QUOTES):  # shells differ on these
                hole.hazard = "in single quotes within a quoted ${ }"

    def _subscript(self) -> None:
        self._need(r"\[")
        for hole in self._bracketed("[", "]").holes:
            hole.hazard = "in an array's subscript"

    def _bracketed(self, opener: str, closer: str) -> Word:
        word, depth = Word(), 1
        while depth:
            sign = self._take(f"[{re.escape(opener + closer)}]")
            depth += (sign == opener) - (sign == closer)
            if not sign:
                self._piece(word, In.CODE)
        return word

    def _evaluated(self, opener: str, closer: str) -> None:
        start = self._at
        word = self._bracketed(opener, closer)
        in_braces = [hole for hole in self._holes_since(start) if hole.place is In.BRACES]
        for hole in word.holes + in_braces:
            hole.is_arithmetic = True

    def _arithmetic(self) -> bool:
        """After a first "(": whether (( )) stood there, and not a subshell in a subshell."""
        start, pipelines = self._at, len(self.pipelines)
        if start in self._not_arithmetic or not self._take(r"\("):
            return False
        try:
            self._evaluated("(", ")")
            return bool(self._need(r"\)"))
        except _Unreadable:
            self._not_arithmetic.add(start)
            self._at = start
            del self.pipelines[pipelines:]
            return False
