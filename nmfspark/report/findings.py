"""What a reader should conclude from one part of a report."""

import math
from typing import NamedTuple


class Finding(NamedTuple):
    headline: str
    detail: str = ""
    caution: bool = False


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """With a decimal near 0% and 100%, so that rounding does not show those exactly."""
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.01 else f"{share:.0%}"


def amount(value: float, usual: float, difference: float = 0.0) -> str:
    """With the decimals that show three digits of `usual`, and two of a `difference` from it."""
    if not math.isfinite(value):
        return "–"
    size = max(abs(usual), abs(difference) / 10)  # a centred column's mean is only rounding
    steps = [abs(step) for step in (size / 10, difference) if 0 < abs(step) < math.inf]
    decimals = max(1 - math.floor(math.log10(min(steps, default=10))), 0)
    shape = f",.{decimals}f" if decimals <= 6 and abs(value) < 1e12 else ".4g"
    return format(value, shape).replace("-", "−")
