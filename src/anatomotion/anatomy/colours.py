"""A colour for every structure, the same in reports and in Slicer."""

import colorsys

Colour = tuple[float, float, float]

_NAMED: dict[str, Colour] = {
    "liver": (0.76, 0.42, 0.30),
    "spleen": (0.62, 0.42, 0.75),
    "kidney_right": (0.90, 0.60, 0.25),
    "kidney_left": (0.90, 0.60, 0.25),
    "gallbladder": (0.35, 0.70, 0.35),
    "stomach": (0.92, 0.55, 0.62),
    "pancreas": (0.98, 0.85, 0.35),
    "small_bowel": (0.55, 0.78, 0.72),
    "colon": (0.45, 0.55, 0.85),
    "costal_cartilages": (0.70, 0.85, 0.92),
    "left_ventricle": (0.93, 0.33, 0.31),
    "myocardium": (0.35, 0.80, 0.45),
    "right_ventricle": (0.33, 0.60, 0.95),
    "left_atrium": (0.98, 0.78, 0.25),
}
_GOLDEN_RATIO = 0.618034


def colour_of(label: int, name: str = "") -> Colour:
    """RGB from 0 to 1. Consecutive labels, such as neighbouring bones, get hues far apart."""
    return _NAMED.get(name) or colorsys.hsv_to_rgb(label * _GOLDEN_RATIO % 1, 0.6, 0.95)
