"""Checks for dataclasses of settings, so that a bad value fails by name and before any work."""

from typing import Literal, get_args, get_origin, get_type_hints

from vision.errors import InputError


def require_at_least(settings: object, minimum: float, *names: str) -> None:
    """Fields that are None pass."""
    for name in names:
        value = getattr(settings, name)
        if value is not None and not minimum <= value < float("inf"):
            raise InputError(f"{name} must be a finite number of at least {minimum}, not {value}.")


def require_choices(settings: object) -> None:
    """Check every field whose type is a `Literal`."""
    for name, hint in get_type_hints(type(settings)).items():
        if get_origin(hint) is Literal:
            require_one_of(name, getattr(settings, name), get_args(hint))


def require_one_of(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
