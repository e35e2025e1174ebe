"""What a reader should conclude about the segments: their sizes, the label, and trust."""

from collections.abc import Sequence

from nmfspark.errors import in_words
from nmfspark.report.findings import Finding, percent
from nmfspark.report.segments import MIN_ROWS, Comparison, Segment

_DOMINANT = 0.8  # of the rows


def segment_findings(segments: Sequence[Segment]) -> dict[str, Finding]:
    """By their anchors on the page."""
    if not segments:
        detail = "It was fitted by an earlier version of nmfspark. Train again to get them."
        return {"segments": Finding("This run has no segments: they need a refit.", detail, True)}
    found = {"segments": _sizes(segments), "label": _label(segments), "trust": _trust(segments)}
    return {anchor: finding for anchor, finding in found.items() if finding}


def _called(segment: Segment) -> str:
    name = f" (“{segment.given_name}”)" if segment.given_name else ""
    return f"segment {segment.number}{name}"


def _sizes(segments: Sequence[Segment]) -> Finding | None:
    """The page shows the sizes, so only a lopsided split needs words."""
    largest = max(segments, key=lambda segment: segment.share)
    if largest.share < _DOMINANT:
        return None
    return Finding(
        f"The segments divide the rows poorly: {_called(largest)} has {percent(largest.share)}.",
        "Try another k, or --scale auto.",
        caution=True,
    )


def _label(segments: Sequence[Segment]) -> Finding | None:
    rates = [(s.label, s) for s in segments if s.label and s.rows >= MIN_ROWS]
    if len(rates) < 2:
        return None
    if len({rate.name for rate, _ in rates}) > 1:
        rate, segment = max(rates, key=lambda pair: pair[0].value - pair[0].overall)
        return Finding(f"{rate.name} stands out most, at {_where(rate, segment)}. {_overall(rate)}")
    rates.sort(key=lambda pair: pair[0].value)
    low, high, rate = _where(*rates[0]), _where(*rates[-1]), rates[0][0]
    subject = f"The {'rate of' if rate.is_share else 'mean'} {rate.name}"
    return Finding(f"{subject} runs from {low} to {high}. {_overall(rate)}")


def _where(rate: Comparison, segment: Segment) -> str:
    return f"{rate.text(rate.value)} in {_called(segment)}"


def _overall(rate: Comparison) -> str:
    return f"In all rows it is {rate.text(rate.overall)}."


def _trust(segments: Sequence[Segment]) -> Finding | None:
    used = [segment for segment in segments if segment.rows]
    if weak := [segment for segment in used if segment.trust.caution]:
        numbers = in_words(str(segment.number) for segment in weak)
        which, they = ("segments", "they are") if len(weak) > 1 else ("segment", "it is")
        share = percent(min(sum(segment.share for segment in weak), 1))
        faults = " or ".join(dict.fromkeys(segment.trust.headline.lower() for segment in weak))
        return Finding(
            f"Treat {which} {numbers} ({share} of the rows) with care: {they} {faults}.",
            "A lower k, or --k auto, may give firmer segments.",
            caution=True,
        )
    if all(segment.trust.headline == "Stable" for segment in used):
        return Finding("Every segment is stable: each half of the rows, fitted alone, shows it.")
    return None
