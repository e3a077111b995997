"""How numbers, dates and flags are spelled: judged on a sample in Python, and converted in SQL."""

import re
from collections.abc import Iterable

MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    "nat",
    "?",
    "-",
    "--",
    "\u2013",
    "\u2014",
    ".",
    "#n/a",
    "\\n",
)
FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_DECORATION = "[$€£¥% '\u2019\u00a0\u202f]"  # units and digit grouping that change no value
_NUMBER = r"[-+]?(([1-9]\d{0,2}(G\d{2,3})*G\d{3}|\d+)(D\d*)?|D\d+)([eE][-+]?\d+)?"
_SPELLINGS = {
    mark: _NUMBER.replace("D", f"[{mark}]").replace("G", f"[{group}]") for mark, group in (".,", ",.")
}
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = [
    day.replace("%b", month) for day in ("%d %b %Y", "%b %d %Y", "%b %Y") for month in ("%b", "%B")
]
DATE_LIKE = re.compile(
    r"(?i)\d{4}[-/.]\d\d?([-/.]\d\d?\b.*|[-/.]\d\d?T.*)?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?\b.*|"
    r"(\d\d?[-. ]+)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]+\d.*"
)


def trimmed(column: str) -> str:
    return f"trim({column}, ' \t\n\u00a0')"


def is_missing(column: str) -> str:
    return f"lower({trimmed(column)}) in {MISSING}".replace("\\\\", "\\")


def decimal_marks(value: str) -> set[str]:
    """The decimal marks under which `value` is a number."""
    bare = re.sub(r"^\((.*)\)$", r"-\1", re.sub(_DECORATION, "", value).replace("\u2212", "-"))
    if bare.lower().lstrip("+-") in ("inf", "infinity"):
        return set(_SPELLINGS)
    return {mark for mark, spelling in _SPELLINGS.items() if re.fullmatch(spelling, bare, re.ASCII)}


def settled_marks(values: Iterable[str]) -> set[str]:
    """The marks that some value needs."""
    return {mark for marks in map(decimal_marks, values) if len(marks) == 1 for mark in marks}


def number(column: str, mark: str) -> str:
    """SQL for the column's numbers; null where a cell is none."""
    decoration = _DECORATION.replace("'", "''")
    bare = (
        rf"regexp_replace(replace(regexp_replace({trimmed(column)}, "
        rf"'{decoration}', '', 'g'), '{chr(0x2212)}', '-'), '^\((.*)\)$', '-\1')"
    )
    plain = f"replace(replace({bare}, '{',' if mark == '.' else '.'}', ''), ',', '.')"
    careful = (
        f"case when regexp_full_match({bare}, '{_SPELLINGS[mark]}') then try_cast({plain} as double) end"
    )
    quick = (
        column
        if mark == "."
        else f"case when not contains({column}, '.') then replace({column}, ',', '.') end"
    )
    return f"coalesce(try_cast({quick} as double), {careful})"


def flag(column: str) -> str:
    cases = " ".join(f"when '{word}' then {value}::double" for word, value in FLAGS.items())
    return f"coalesce(case lower({trimmed(column)}) {cases} end, try_cast({column} as double))"


def seconds(column: str, day_first: bool) -> str:
    """SQL for the column's dates as seconds since 1970; null where a cell is none."""
    cell = trimmed(column)
    order = "%d %m" if day_first else "%m %d"
    days = [f"{order} %y", f"{order} %Y", "%d %b %y", *_NAMED_MONTHS]
    formats = [day + time for day in days for time in _TIMES]
    spaced = f"regexp_replace({cell}, '[-/., ]+', ' ', 'g')"
    year_first = f"regexp_replace({cell}, '^(\\d{{4}})[/.](\\d+)[/.]', '\\1-\\2-')"
    iso = (
        f"coalesce(try_cast({year_first} as timestamptz)::timestamp, "
        f"try_strptime({spaced}, ['%Y %m %d %H:%M', '%Y %m', '%Y%m%d']))"
    )
    return f"epoch(case when regexp_matches({cell}, '^\\d{{4}}') then {iso} else try_strptime({spaced}, {formats}) end)"
