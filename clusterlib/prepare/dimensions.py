"""Where the dimensions that the settings name come from."""

from collections.abc import Sequence

from clusterlib.errors import InputError
from clusterlib.io.source import Source
from clusterlib.names import (
    ADDED_FIELDS,
    CLASSIFICATION,
    COORDINATES,
    DERIVED,
    GROUND,
    NORMAL,
    NORMAL_PRODUCTS,
    RETURNS,
    WITHHELD,
    plain,
)
from clusterlib.settings import suggestion

# As LAS allows.
_LONGEST_NAME_BYTES = 32


def check_present(sources: Sequence[Source], names: Sequence[str], remedy: str, derivable: Sequence[str] = ()) -> None:
    for source in sources:
        for name in names:
            if not source.spelling(name):
                raise InputError(
                    f"{source.path}: it has no dimension {name}. {suggestion(name, (*source.dimensions, *derivable))} "
                    f"{remedy}, or leave the file out."
                )


class Dimensions:
    """Finds each dimension that the settings name: among the filters' outputs, in every file, or to be derived."""

    def __init__(self, sources: Sequence[Source], filtered: Sequence[str], finds_ground: bool) -> None:
        self.sources, self.filtered, self.finds_ground = sources, filtered, finds_ground
        self.read: set[str] = set()
        self.derived: set[str] = set()

    def expanded(self, names: Sequence[str]) -> list[str]:
        stands_for_six = [] if self.sources[0].spelling(NORMAL) else [NORMAL]
        return [each for name in names for each in (NORMAL_PRODUCTS if _among(name, stands_for_six) else [name])]

    def in_files(self, name: str, remedy: str, derivable: Sequence[str] = ()) -> str:
        check_present(self.sources, [name], remedy, derivable)
        spelled = (
            _among(name, (*COORDINATES, CLASSIFICATION, WITHHELD, *RETURNS)) or self.sources[0].spelling(name) or name
        )
        self.read.add(spelled)
        return spelled

    def anywhere(self, name: str, remedy: str) -> str:
        if made := _among(name, self.filtered):
            return made
        if self.finds_ground and _among(name, [CLASSIFICATION]):
            return CLASSIFICATION
        if (derived := _among(name, DERIVED)) and not all(source.spelling(name) for source in self.sources):
            self.derived.add(derived)
            return derived
        return self.in_files(name, remedy, (*self.filtered, *DERIVED[: -len(NORMAL_PRODUCTS)], NORMAL))

    def to_write(self, asked: Sequence[str]) -> tuple[str, ...]:
        """Those that the labelled files would lack. A file's own values are never replaced."""
        written = []
        for name in asked:
            if _among(name, [CLASSIFICATION]):
                raise InputError(f"write-dims names {name}, but the files' classes are never changed. Write {GROUND}.")
            if len(name.encode()) > _LONGEST_NAME_BYTES:
                raise InputError(f"write-dims names {name}, which is over {_LONGEST_NAME_BYTES} bytes. Shorten it.")
            spelled = self.anywhere(name, "Name a derived dimension in --write-dims")
            if spelled in self.derived or spelled in self.filtered:
                owner = next((source.path for source in self.sources if source.spelling(name)), None)
                if owner or _among(name, ADDED_FIELDS):
                    raise InputError(
                        f"write-dims names {name}, and {owner or 'the output'} has its own. Leave it out of write-dims."
                    )
                written.append(spelled)
        return tuple(written)


def _among(name: str, known: Sequence[str]) -> str | None:
    return next((each for each in known if plain(each) == plain(name)), None)
