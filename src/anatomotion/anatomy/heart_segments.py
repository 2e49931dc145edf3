"""The left ventricle's 16 AHA segments, and the long-axis views that cut them."""

import re

LEVELS = ("basal", "mid", "apical")
# Walls in turn from the anterior insertion of the right ventricle, through the septum.
WALLS = ("anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral", "anterior")
APICAL_WALLS = ("septal", "inferior", "lateral", "anterior")
# The apical ring's first wall begins this many degrees after that insertion.
APICAL_OFFSET = 15
RINGS = ((2, 3, 4, 5, 6, 1), (8, 9, 10, 11, 12, 7), (14, 15, 16, 13))
NAMES = {
    number: f"{level} {wall}"
    for level, ring, walls in zip(LEVELS, RINGS, (WALLS, WALLS, APICAL_WALLS), strict=True)
    for number, wall in zip(ring, walls, strict=True)
}

FOUR, TWO, THREE = "4ch", "2ch", "3ch"
VIEW_NAMES = {FOUR: "four-chamber", TWO: "two-chamber", THREE: "three-chamber"}
# From base to apex, for the left and the right wall of an echo as it is usually shown.
LONG_AXIS_WALLS = {FOUR: ((3, 9, 14), (6, 12, 16)), TWO: ((4, 10, 15), (1, 7, 13)), THREE: ((5, 11, 16), (2, 8, 14))}
_SPELLINGS = {
    FOUR: r"(a|ap)?(4|four)[ _-]?(c|ch|cv|chambers?)|hla",
    TWO: r"(a|ap)?(2|two)[ _-]?(c|ch|cv|chambers?)|vla",
    THREE: r"(a|ap)?(3|three)[ _-]?(c|ch|cv|chambers?)|aplax",
}


def chambers_named(text: str) -> str | None:
    """The one view that a file name or series description names as a word of its own."""
    named = [
        view for view, word in _SPELLINGS.items() if re.search(rf"(?<![a-z0-9])({word})(?![a-z0-9])", text.lower())
    ]
    return named[0] if len(named) == 1 else None
