"""A contact has one colour everywhere: in RViz, in reports and in pictures."""

from colorsys import hls_to_rgb

_CHOSEN = ("#e6550d", "#0072b2", "#009e73", "#cc4fa0", "#d9a400", "#7b52d1")  # apart for the colour-blind too
_GOLDEN = 0.381966  # of a turn: steps of this hue keep any few successive colours apart


def _further(step: int) -> str:
    rgb = hls_to_rgb((0.25 + _GOLDEN * step) % 1, (0.3, 0.42)[step % 2], 0.75)
    return "#" + bytes(round(255 * part) for part in rgb).hex()


COLOURS = (*_CHOSEN, *map(_further, range(31)))


def colour_of(contact_id: int) -> str:
    return COLOURS[contact_id % len(COLOURS)]
