"""Formula text to terms: patsy's algebra, with ``.``, ``|``, ``offset()`` and backticks.

The parser does not recurse over sums, so a formula may have thousands of terms.
"""

import keyword
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise

#: The most terms that a formula may expand to.
MAX_TERMS = 200_000
#: The most factors in an interaction. Coding it takes time for each subset of them.
MAX_ORDER = 12

_PIECE = re.compile(
    r"""'(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" | `[^`]*` | \*\* | [^-+*/:~^|()\[\]{}'"`]+ | .""",
    re.VERBOSE | re.DOTALL,
)
_OPERATORS = {"+", "-", "*", "/", ":", "**", "(", ")", "~", "^", "|"}
_POWERS = " A square is written I(x**2), and all two-way interactions (a + b + c)**2."

#: A term is the product of its factors, each given by its code.
TermCodes = tuple[str, ...]


def quote(name: str) -> str:
    """The code that refers to a column."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain and name not in ("C", "I", "Q") else f"Q({name!r})"


def tokenize(text: str) -> list[str]:
    """Split text into operators and the code between them."""
    tokens, code, depth = [], "", 0
    for piece in _PIECE.findall(text):
        if piece in ("'", '"', "`"):
            raise ValueError(f"The formula has an unclosed {piece}. Quote odd names with Q().")
        opens = piece in ("[", "{") or (piece == "(" and bool(code.strip()))
        if depth == 0 and piece in _OPERATORS and not opens:
            tokens += [code.strip(), piece]
            code = ""
        else:
            depth += opens - (piece in (")", "]", "}"))
            code += f"Q({piece[1:-1]!r})" if piece.startswith("`") else piece
    if depth:
        raise ValueError(f"The formula has unbalanced brackets in {code.strip()!r}.")
    tokens = [token for token in [*tokens, code.strip()] if token]
    if (":", ":") in pairwise(tokens):
        raise ValueError("A formula names no packages: for splines::ns(x, 3), write ns(x, 3).")
    return tokens


def split_formula(formula: str, columns: Collection[str]) -> tuple[list[str], list[str]]:
    """The code of each response column, and the tokens of the right-hand side."""
    if not isinstance(formula, str):
        raise TypeError(f"The formula must be text such as 'y ~ .', not {type(formula).__name__}.")
    for tilde in re.finditer("~", formula):
        if (response := formula[: tilde.start()].strip()) in columns:
            return [quote(response)], tokenize(formula[tilde.end() :])
    tokens = tokenize(formula)
    if "~" not in tokens[1:]:
        raise ValueError("The formula needs a response and a '~', as in 'y ~ .'.")
    tilde_at = tokens.index("~")
    left = tokens[:tilde_at]
    parts = left[::2] if len(left) % 2 and set(left[1::2]) == {"+"} else [" ".join(left)]
    return parts, tokens[tilde_at + 1 :]


def split_effects(tokens: list[str]) -> tuple[list[str], list[TermCodes]]:
    """A right-hand side up to any ``|``, and the code of the variables of each effect after it."""
    depths = accumulate((token == "(") - (token == ")") for token in tokens)
    if not (bars := [(at, depth) for at, depth in enumerate(depths) if tokens[at] == "|"]):
        return tokens, []
    if "~" in tokens[bars[0][0] :]:
        raise ValueError("Instruments, as in 'y ~ x | fe | d ~ z', are not supported.")
    if any(depth for _, depth in bars):
        raise ValueError(
            "A term such as (1 | g) is a random effect: use MixedLM.from_formula('y ~ x', data, "
            "groups='g'), and for (x | g) add re_formula='~ x'. Fixed "
            "effects are written 'y ~ x | g', and a logical or I(a | b)."
        )
    after = [":" if token == "^" else token for token in tokens[bars[0][0] + 1 :]]
    named = len(after) % 2 and not set(after[::2]) & {*_OPERATORS, ".", "0", "1"}
    if not named or set(after[1::2]) - {"+", ":"}:
        raise ValueError(
            "After one '|' a formula names the columns of its fixed effects, as in "
            "'y ~ x | firm + region:year'."
        )
    effects: list[TermCodes] = []
    for operator, code in zip(["+", *after[1::2]], after[::2]):
        code = re.sub(r"^(?:C|factor|as\.factor)\s*\((.*)\)$", r"\1", code)
        effects.append((*effects.pop(), code) if operator == ":" else (code,))
    return tokens[: bars[0][0]], list(Terms.of(effects).terms.values())


def offset_code(token: str) -> str | None:
    """The code inside ``offset(...)``, if the token is one."""
    match = re.fullmatch(r"offset\s*\((.*)\)", token, re.DOTALL)
    return match.group(1).strip() if match else None


@dataclass
class Terms:
    """Distinct terms in order, and what has been said about the intercept."""

    terms: dict[frozenset[str], TermCodes]
    intercept: bool | None = None

    @classmethod
    def of(cls, terms: Iterable[TermCodes]) -> "Terms":
        distinct: dict[frozenset[str], TermCodes] = {}
        for term in terms:
            distinct.setdefault(frozenset(term), term)
        return cls(distinct)

    def add(self, other: "Terms") -> "Terms":
        for key, term in other.terms.items():
            self.terms.setdefault(key, term)
        _check_size(len(self.terms))
        self.intercept = self.intercept if other.intercept is None else other.intercept
        return self

    def remove(self, other: "Terms") -> "Terms":
        for key in other.terms:
            self.terms.pop(key, None)
        self.intercept = self.intercept if other.intercept is None else not other.intercept
        return self

    def cross(self, other: "Terms") -> "Terms":
        if self.intercept is not None or other.intercept is not None:
            raise ValueError("0, 1 and offset() cannot be part of an interaction in a formula.")
        _check_size(len(self.terms) * len(other.terms) // 2)
        pairs = ((a, b) for a in self.terms.values() for b in other.terms.values())
        return Terms.of(tuple(dict.fromkeys(a + b)) for a, b in pairs)


def _check_size(count: int) -> None:
    if count > MAX_TERMS:
        raise ValueError(
            f"The formula expands to about {count:,} terms, and the limit is {MAX_TERMS:,}. "
            "Select main effects first, and then cross those."
        )


class Parser:
    """Reads a right-hand side. ``meanings`` gives the factors that each piece of code means."""

    def __init__(self, tokens: list[str], meanings: dict[str, list[str]]) -> None:
        self.tokens = ["", *reversed(tokens)]
        self.meanings = meanings
        self.dots = 0  # how many have been read

    def parse(self) -> Terms:
        terms = self.sum(Terms({}, intercept=True))
        if self.tokens[-1]:
            hint = _POWERS if self.tokens[-1] == "^" else ""
            raise ValueError(f"The formula has an unexpected {self.tokens[-1]!r}.{hint}")
        if (order := max(map(len, terms.terms), default=0)) > MAX_ORDER:
            raise ValueError(f"An interaction has {order} factors, and the limit is {MAX_ORDER}.")
        return terms

    def accept(self, *operators: str) -> str:
        return self.tokens.pop() if self.tokens[-1] in operators else ""

    def sum(self, total: Terms) -> Terms:
        sign = self.accept("+", "-") or "+"
        while sign:
            negated = self.accept("+", "-") == "-"
            if negated and self.tokens[-1] not in ("0", "1"):
                raise ValueError("A second sign can only precede 0 or 1. For -x, write I(-x).")
            terms = self.product()
            if negated:
                terms.intercept = not terms.intercept
            (total.add if sign == "+" else total.remove)(terms)
            sign = self.accept("+", "-")
        return total

    def product(self) -> Terms:
        left = self.interaction()
        while operator := self.accept("*", "/"):
            right = self.interaction()
            if operator == "*":
                crossed = left.cross(right)
                left.add(right).add(crossed)
            else:
                whole = tuple(dict.fromkeys(code for term in left.terms.values() for code in term))
                left.add(Terms.of([whole]).cross(right))
        return left

    def interaction(self) -> Terms:
        left = self.power()
        while self.accept(":"):
            left = left.cross(self.power())
        return left

    def power(self) -> Terms:
        ahead, dots = self.tokens[-1], self.dots
        base = self.atom()
        if not self.accept("**"):
            return base
        if not re.fullmatch("[1-9][0-9]*", self.tokens[-1]):
            raise ValueError("'**' in a formula takes a whole number. For a power, use I(x**0.5).")
        if len(base.terms) == 1 and self.dots == dots and self.tokens[-1] != "1":
            code = "x" if ahead == "(" else ahead
            raise ValueError(
                "'**' in a formula crosses terms, and leaves a single one as it is. "
                f"For a power, write I({code}**{self.tokens[-1]})."
            )
        total, layer = Terms(dict(base.terms), base.intercept), base
        for _ in range(min(int(self.tokens.pop()), len(base.terms)) - 1):
            layer = base.cross(layer)
            total.add(layer)
        return total

    def atom(self) -> Terms:
        if self.accept("("):
            inner = self.sum(Terms({}))
            if not self.accept(")"):
                raise ValueError("The formula has a '(' that is not closed.")
            return inner
        token = self.tokens[-1]
        if token in _OPERATORS or not token:
            raise ValueError(f"The formula lacks a term before {token or 'its end'!r}.")
        self.dots += self.tokens.pop() == "."
        if token in ("0", "1"):
            return Terms({}, intercept=token == "1")
        if offset_code(token) is not None:
            if self.tokens[-1] in ("*", "/", ":", "**"):
                raise ValueError("offset() cannot be part of an interaction in a formula.")
            return Terms({})
        return Terms.of((code,) for code in self.meanings[token])


def code_tokens(tokens: list[str]) -> list[str]:
    """The distinct tokens that name factors."""
    pairs = list(pairwise(["", *tokens]))
    for before, token in pairs:
        if before in ("*", "/", ":", "-") and offset_code(token) is not None:
            raise ValueError("offset() can only be added to a formula.")
    found = (t for before, t in pairs if t not in _OPERATORS and before != "**")
    return [t for t in dict.fromkeys(found) if t not in ("0", "1", ".") and offset_code(t) is None]
