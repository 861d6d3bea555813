"""The kinds of value that settings hold."""

import difflib
from collections.abc import Iterable
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)

from clusterlib.limits import MOST_DIMENSIONS
from clusterlib.names import plain


def as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int) else value


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


def as_pairs(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [item.rpartition("=") for item in value.split(",")]
    if not all(name for name, _, _ in pairs):
        raise ValueError("write it as NAME=NUMBER, such as Z=0.5,Intensity=0.01")
    return {name.strip(): number for name, _, number in pairs}


Number = Annotated[float, BeforeValidator(_not_a_switch), Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0, le=1e50)]
Length = Annotated[float | str | None, BeforeValidator(_not_a_switch)]
Place = Annotated[str | None, BeforeValidator(lambda place: str(place) if isinstance(place, PurePath) else place)]
Whole = Annotated[int, BeforeValidator(_not_a_switch)]
Count = Annotated[Whole, Field(ge=1, le=2**53)]
Classes = Annotated[list[Annotated[Whole, Field(ge=0, le=255)]], BeforeValidator(as_list)]
Dimensions = Annotated[list[str], BeforeValidator(as_list), Field(min_length=1, max_length=MOST_DIMENSIONS)]


class Section(BaseModel):
    """The settings of one subject."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    by_plain_name = {plain(name): name for name in known}
    close = difflib.get_close_matches(plain(wrong), by_plain_name, n=1, cutoff=0.7)
    guess = f"Did you mean {by_plain_name[close[0]]}? " if close else ""
    return f"{guess}The choices are: {', '.join(list(by_plain_name.values())[:60])}."


def shown_as(placeholder: str) -> dict[str, Any]:
    """What `--help` shows for an option's value."""
    return {"placeholder": placeholder}
