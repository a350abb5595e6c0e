"""The report's words and tables, as HTML that needs no script."""

from collections.abc import Iterable, Sequence
from html import escape

from contact_flow_filter.analysis.spells import Blindness
from contact_flow_filter.analysis.touches import Touch, size_of
from contact_flow_filter.palette import colour_of
from contact_flow_filter.report.journal import Journal

_LONG = 50  # rows; a longer table scrolls, and is laid out only when it comes into view


def summary(journal: Journal, origin: str) -> str:
    """`origin` is what the times are counted from."""
    blindness = journal.blindness
    share = blindness.share(blindness.seconds)
    blind = "throughout" if share > 1 - 1e-9 else f"for {_seconds(blindness.seconds)} ({_percent(share)})"
    return escape(
        f"{journal.arm.name}: {_counted(journal.touch_count, 'contact')} in "
        f"{blindness.end - blindness.start:.1f} s, {f'blind {blind}' if blindness.count else 'never blind'}. "
        f"Times count from {origin}; this page covers {blindness.start:.1f} to {blindness.end:.1f} s."
    )


def alert(blindness: Blindness) -> str:
    return "".join(
        f'<p id="alert" role="alert"><b>Main cause of blindness ({_percent(blindness.share(cause.seconds))} '
        f"of the run):</b> {escape(cause.longest.fault.message)}</p>"
        for cause in blindness.worrying()[:1]
    )


def cautions(lines: Iterable[str]) -> str:
    return "".join(f'<p class="caution">{escape(line)}</p>' for line in lines)


def contacts(journal: Journal) -> str:
    if not journal.touches:
        return "<p>None was found while the estimator could see.</p>"
    heads = ("Id", "Link", "Start [s]", "Length [s]", "Force [N]", "Peak [N]", "Point in the link [cm]")
    return (
        _cut(len(journal.touches), journal.touch_count, "contacts", "<code>--touches</code> lists them all. ")
        + '<p class="note">A row gives what the contact sustained: the link that most of its samples name, '
        "with their share, and the medians on that link. Choose a row to see that moment.</p>"
        + _table("events", (*heads, "Within 2 cm"), map(_touch_row, journal.touches))
    )


def spells(blindness: Blindness) -> str:
    if not blindness.count:
        return "<p>There were none.</p>"
    causes = (
        f"<tr data-time={cause.longest.start + cause.longest.length / 2:.6f}>"
        f"<td><button>{escape(cause.longest.fault.name)}</button><td>{_seconds(cause.seconds)}"
        f"<td>{cause.count:,}<td>{escape(cause.longest.fault.message)}"
        for cause in blindness.causes
    )
    each = (
        f"<tr data-time={spell.start + spell.length / 2:.6f}><td><button>{spell.start:.3f}</button>"
        f"<td>{spell.length:.3f}<td>{escape(spell.fault.name)}"
        for spell in blindness.spells
    )
    return (
        '<p class="note">While the estimator is blind, anything may have touched the arm.</p>'
        + _table("causes", ("Cause", "In all", "Spells", "What to do"), causes)
        + _cut(len(blindness.spells), blindness.count, "spells")
        + _table("spells", ("Start [s]", "Length [s]", "Cause"), each)
    )


def _touch_row(touch: Touch) -> str:
    contact = touch.contact
    assert contact.point_in_link is not None
    share = f" <small>{_percent(touch.link_share, 0)}</small>" if touch.link_share < 1 else ""
    grasp = f" <small>grasp, {size_of(contact.moment):.1f} N·m</small>" if contact.kind == "grasp" else ""
    return (
        f"<tr data-time={touch.moment.time:.6f} data-id={contact.id}><td><button>"
        f'<i style="color:{colour_of(contact.id)}">●</i> {contact.id}</button>'
        f"<td>{escape(contact.link)}{share}"
        f"<td>{touch.start:.3f}<td>{touch.end - touch.start:.3f}<td>{touch.force:.1f}{grasp}"
        f"<td>{touch.peak:.1f}"
        f"<td>{', '.join(f'{100 * x:z.1f}' for x in contact.point_in_link)}<td>{touch.probability:.0%}"
    )


def _table(name: str, heads: Sequence[str], rows: Iterable[str]) -> str:
    head = "".join(f"<th scope=col>{text}" for text in heads)
    body = list(rows)
    table = f'<table><thead><tr>{head}<tbody id="{name}">{"".join(body)}</table>'
    return f'<div class="rows{" long" * (len(body) > _LONG)}">{table}</div>'


def _cut(listed: int, count: int, what: str, more: str = "") -> str:
    if listed >= count:
        return ""
    text = f"Only the first {listed:,} of {count:,} {what} are listed. {more}The plot has them all."
    return f'<p class="cut">{text}</p>'


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _seconds(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def _percent(share: float, digits: int = 1) -> str:
    """Rounding never turns some into none or all."""
    least = 10.0**-digits
    if 0 < 100 * share < least:
        return f"under {least:g}%"
    return f"{100 * share if share > 1 - 1e-9 else min(100 * share, 100 - least):.{digits}f}%"
