"""The one error that users are meant to see."""


class InputError(Exception):
    """The input cannot give a right answer. The message names the cause and the remedy."""
