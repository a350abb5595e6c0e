"""The CSV that says when each spot was pressed in a bag."""

import csv
import math
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from contact_flow_filter.analysis.evaluation import Cue
from contact_flow_filter.errors import SettingsError

_MAX_BYTES = 1_000_000


def read_cues(path: Path, spots: Collection[str], slack: float) -> list[Cue]:
    """In order of time."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise SettingsError(f"{path} is over 1 MB. Is it a file of cues?")
        text = content.decode("utf-8-sig").splitlines()
        delimiter = max(",;\t", key=next(filter(str.strip, text), "").count)
        rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        lines = [(rows.line_num, [cell.strip() for cell in row]) for row in rows if "".join(row).strip()]
    except OSError as error:
        raise SettingsError(f"Cannot read the cues {path}: {error.strerror}. Check the path.") from error
    except (UnicodeError, csv.Error) as error:
        raise SettingsError(f"{path} is not CSV in UTF-8 ({error}). Save it as that.") from error
    heads = [head.lower() for head in lines[0][1]] if lines else []
    if any(heads.count(name) != 1 for name in Cue._fields):
        raise SettingsError(
            f"{path} needs the columns start, end and spot, once each, in its first line. "
            f"It has {heads[:10]}."
        )
    cues = sorted(
        _cue(dict(zip(heads, cells, strict=False)), f"Line {number} of {path}", spots, slack)
        for number, cells in lines[1:]
    )
    for first, second in pairwise(cues):
        if second.start < first.end:
            raise SettingsError(
                f"In {path}, the presses at {first.start:g} and {second.start:g} s overlap. "
                "Press one at a time."
            )
    return cues


def _cue(row: dict[str, str], source: str, spots: Collection[str], slack: float) -> Cue:
    try:
        start, end = float(row.get("start", "")), float(row.get("end", ""))
    except ValueError as error:
        raise SettingsError(f"{source}: give start and end in seconds, such as 12.5 ({error}).") from error
    if not 0 <= start < end < math.inf:
        raise SettingsError(f"{source}: start must be at least 0, and less than end.")
    if end - start <= 2 * slack:
        raise SettingsError(
            f"{source}: {slack:g} s at each end are not scored, which leaves nothing. Give a smaller --slack."
        )
    name = row.get("spot", "")
    name = name if name in spots else name.removeprefix("'")  # as --out guards it from spreadsheets
    if name not in spots:
        raise SettingsError(f"{source}: there is no spot '{name}'. The spots are: {', '.join(spots)}.")
    return Cue(start, end, name)
