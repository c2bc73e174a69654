"""Rounding to powers of two, so that a few graphs or buffers serve every size."""


def power_of_two_from(count: int) -> int:
    """The smallest that is at least `count`."""
    return 1 << (count - 1).bit_length()


def power_of_two_within(count: int) -> int:
    """The largest that is at most `count`; or 1."""
    return 1 << (max(1, count).bit_length() - 1)
