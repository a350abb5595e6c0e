"""A contact has one colour everywhere: in RViz, in reports and in pictures."""

COLOURS = ("#e6550d", "#0072b2", "#009e73", "#cc4fa0", "#d9a400", "#7b52d1")


def colour_of(contact_id: int) -> str:
    return COLOURS[contact_id % len(COLOURS)]
