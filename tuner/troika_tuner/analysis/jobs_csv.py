"""Writes the table of jobs as CSV for a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence

from troika_agent.terminal import plain
from troika_tuner.analysis.bill import Row

_TEXTS = ("name", "engine", "user", "queue")
_FIGURES = (
    "runs",
    "unsuccessful",
    "median_seconds",
    "memory_gb_hours",
    "wasted_gb_hours",
    "vcore_hours",
    "monthly_gb_hours",
    "monthly_vcore_hours",
    "could_save",
    "cost",
    "monthly_cost",
    "could_save_gb_hours",
    "could_save_vcore_hours",
    "could_save_cost",
    "monthly_could_save_gb_hours",
    "monthly_could_save_vcore_hours",
    "monthly_could_save_cost",
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NOT_TAKEN_AS_TEXT = re.compile(rf"[\W\d].*|true|false|{_MONTH}[\W\d]*\d", re.IGNORECASE | re.DOTALL)
_FORMULA_AFTER_SEPARATOR = re.compile(r"(?<=;)(?=[\s\"]*[=+@-])")
"""Where the decimal mark is a comma, a spreadsheet splits a line at its semicolons."""


def _as_text(text: str) -> str:
    """Quotes do not keep a spreadsheet from running a formula, or reading a number or a date. An apostrophe does."""
    text = _FORMULA_AFTER_SEPARATOR.sub("'", plain(text).replace("\n", " "))
    return f"'{text}" if _NOT_TAKEN_AS_TEXT.fullmatch(text) else text


def jobs_csv(jobs: Sequence[Row], currency: str) -> bytes:
    """With a byte order mark, without which Excel does not take it for UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*_TEXTS, *_FIGURES, "currency", "findings"])
    for job in jobs:
        figures = ["" if job[key] is None else round(job[key], 4) + 0 for key in _FIGURES]  # No -0.0.
        kinds = ", ".join(dict.fromkeys(finding.kind for finding in job["findings"]))
        writer.writerow([*(_as_text(job[key]) for key in _TEXTS), *figures, _as_text(currency), kinds])
    return text.getvalue().encode("utf-8-sig")
