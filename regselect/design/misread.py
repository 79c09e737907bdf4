"""Text that would become a factor by accident: dates, numbers, row labels and misspellings."""

import re
import unicodedata
from collections import Counter
from datetime import date, time, timedelta
from itertools import chain

import pandas as pd

from regselect._typing import Array

#: A column is judged by at most so many of its distinct values.
MOST_READ = 1000
_NUMBER = re.compile(r"[<>(]?\s*[-+−]?[$€£]?\s*[-+]?[.,]?\d[\d.,' \xa0]*(e[-+]?\d+)?\s*[%$€£)]?")
_GAP = re.compile(r"[-?.–—*]+|#?n[/.]?[ad]\.?|nan|null|none|missing|unknown|#[a-z/0]+[!?]|[-+]?inf")
_MEASURE = re.compile(r"[-+]?\d[\d.,]*\s?([a-zµ°/]{1,6})")
#: Up to this many values such as "10 mg" are levels. More are measurements.
_MOST_DOSES = 12
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|{_MONTH} \d\d?,? \d{{4}}|\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}})([ T]\d.*)?",
    re.IGNORECASE,
)


def check_factor(column: pd.Series, rows: Array, name: str, under_dot: bool) -> None:
    """Refuse a tidy column that would become a factor by accident, on the rows in use."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "fiub":
        return
    column = column.iloc[rows]
    values = column.dropna().unique()
    texts = [str(value) for value in values[:MOST_READ]]
    is_time = len(values) and isinstance(values[0], date | time | timedelta | pd.Period)
    if is_time or (texts and all(_DATE.fullmatch(text) for text in texts)):
        if under_dot or is_time:
            raise ValueError(
                f"{name!r} holds dates or times, such as {texts[0]!r}. "
                "Turn it into a number or a categorical, or leave it out."
            )
        return
    check_not_numbers(column, name)
    check_spellings(texts, name)
    if under_dot and len(values) == column.count() > 2:
        raise ValueError(
            f"Every value of {name!r} is different ({texts[0]!r}, {texts[1]!r}, ...), like a "
            "row label. Leave it out, or move it to the index."
        )


def check_spellings(texts: list[str], name: str) -> None:
    """Refuse one word spelt in two ways. Short codes, such as "Aa" and "AA", may well differ."""
    seen: dict[str, str] = {}
    for text in texts:
        word = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".\0")
        is_code = len(word) < 3 or not (
            text.isupper() or text[1:] == text[1:].lower() or " " in word
        )
        if not is_code and seen.setdefault(word, text) != text:
            raise ValueError(
                f"{name!r} has both {seen[word]!r} and {text!r}. Spell them alike. If they are "
                "different levels, use a categorical dtype or, as a term, C()."
            )


def check_not_numbers(column: pd.Series, name: str) -> None:
    """Refuse numbers that arrived as text. A few, as in "0", "1", "2+", can be levels."""
    texts = [str(value) for value in column.dropna().unique()]
    if _are_numbers(texts[:MOST_READ]):
        # The best example is one that is no number at all, and then one that pandas cannot read.
        words = (text for text in texts if not _NUMBER.fullmatch(text.lower()))
        unreadable = pd.Series(texts)[pd.to_numeric(pd.Series(texts), errors="coerce").isna()]
        raise ValueError(
            f"{name!r} holds numbers as text, such as {next(chain(words, unreadable, texts))!r}. "
            "Convert it with pandas.to_numeric, or read the file with the right decimal, thousands "
            "and na_values. If it is a factor, put C() in its place, or use a categorical dtype."
        )


def _are_numbers(texts: list[str]) -> bool:
    texts = [text.lower() for text in texts if not _GAP.fullmatch(text.lower())]
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    others = len(texts) - len(numbers)
    least = 6 if all(text.isdigit() for text in numbers) else 3
    if numbers and (not others or len(numbers) >= max(least, 2 * others)):
        return True
    units = Counter(match[1] for text in texts if (match := _MEASURE.fullmatch(text)))
    return max(units.values(), default=0) > max(_MOST_DOSES, len(texts) / 2)
