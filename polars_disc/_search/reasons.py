"""The reasons for a segment to have no cut that come with a hint."""

from enum import Enum


class NoCutReason(Enum):
    """A cause, and a hint on how to get bins anyway.

    The value of a member is its note, which joins the two. Models store and save that value, so
    `NoCutReason(note)` recovers the member. A front end that does not have the option in the hint
    shows only the cause.
    """

    cause: str

    NO_SIGNIFICANT_ASSOCIATION = (
        "its association with the target is not significant",
        "alpha=None bins it anyway",
    )
    NO_SIGNIFICANT_LEVEL_DIFFERENCE = (
        "the levels do not differ significantly",
        "alpha=None merges them anyway",
    )
    RANGE_EXCEEDS_64_BITS = (
        "its values span more than 64 bits, as IDs do",
        "to bin it, cast it to Float64",
    )

    def __new__(cls, cause: str, hint: str = "") -> NoCutReason:
        """Create a member whose value is the complete note."""
        member = object.__new__(cls)
        member._value_ = f"{cause}; {hint}"
        member.cause = cause
        return member
