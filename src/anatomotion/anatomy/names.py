"""Recognising the torso's structures however a tool or a person writes their names."""

import re

from anatomotion.anatomy.torso import NAMES

_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth"
_SYNONYMS = {word: str(number) for number, word in enumerate(_ORDINALS.split(), start=1)} | {
    "superior": "upper",
    "inferior": "lower",
    "oesophagus": "esophagus",
    "intestine": "bowel",
    "cartilage": "cartilages",
    "clavicle": "clavicula",
    "thoracic": "t",
    "lumbar": "l",
    "cervical": "c",
    "th": "t",
}
_FILLERS = {"of", "the", "vertebra", "vertebrae", "gland", "urinary", "lobe"}


def _words(name: str) -> frozenset[str]:
    words = re.findall(r"[a-z]+|[1-9]\d*", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", name.lower()))
    return frozenset(_SYNONYMS.get(word, word) for word in words if word not in _FILLERS)


_IDS = {_words(name): label for label, name in NAMES.items()}


def torso_id(name: str) -> int | None:
    """Of `rib_left_5`, `Left 5th rib`, `T12 vertebra` and the like."""
    return _IDS.get(_words(name))
