"""Progress and warnings, on standard error."""

import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm import tqdm

from contact_flow_filter.progress import in_lines

logging.basicConfig(format="warning: %(message)s")
logging.getLogger("trimesh").setLevel(logging.ERROR)
logger = logging.getLogger("contact_flow_filter")


def progress(items: Sequence[Any], title: str) -> Iterable[Any]:
    """A bar on a terminal; in a log, a line now and then."""
    if sys.stderr.isatty():
        return tqdm(items, title, leave=False, bar_format="{l_bar}{bar}| {remaining} left")
    return in_lines(lambda line: print(line, file=sys.stderr))(items, title)
