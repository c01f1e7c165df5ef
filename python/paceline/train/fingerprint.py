"""Tells models apart, wherever their files are and however their weights are rounded."""

from torch import Tensor

_PREFIX = "signs:"
_SIGNS = 512
# Rounding flips only the signs of the smallest numbers; another model flips about half.
_MOST_FLIPPED = 0.08


def fingerprint(states: Tensor) -> str:
    """From the states of one fixed token."""
    sample = states[:: max(1, len(states) // _SIGNS)].tolist()
    return _PREFIX + "".join("01"[value > 0] for value in sample)


def is_comparable(stored: str) -> bool:
    """Release 0.1 hashed the weights as transformers loads them, which cannot be checked now."""
    return stored.startswith(_PREFIX)


def may_be_same(stored: str, present: str) -> bool:
    if not is_comparable(stored):
        return True
    flipped = sum(a != b for a, b in zip(stored, present, strict=False))
    return len(stored) == len(present) and flipped <= _MOST_FLIPPED * len(present)
