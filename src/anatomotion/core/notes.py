"""What a result says about its own assumptions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """Something assumed, changed or doubted. Programs read `code`; people read `message`."""

    code: str
    message: str
