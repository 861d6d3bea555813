"""Numbers as people write them."""

import re

import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "na", "n/a", "#n/a", "null", "none", "nan", "-nan")
_MINUS = "\N{MINUS SIGN}"
_GAP = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"
_PLAIN = r"-?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf|infinity))"
_ANY = re.compile(
    rf"[-+{_MINUS}]?(?:(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:[eE][-+]?\d+)?|\d{{1,3}}(?:[^\w-]\d{{3}})+[.,]\d+"
    rf"|[1-9]\d{{0,2}}({_GAP}|[.,])\d{{3}}(?:\1\d{{3}})*)",
    re.ASCII,
)


class NotANumberError(ValueError):
    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def is_number(text: str) -> bool:
    return _ANY.fullmatch(text) is not None


def decimal_mark(text: str) -> str | None:
    """That of a number, unless it has none or its only mark may as well set off thousands."""
    marks = re.findall("[.,]", text)
    if len(marks) > 1 and len(set(marks)) == 1:  # Then they set off thousands.
        return "," if marks[0] == "." else "."
    return marks[-1] if marks and not re.fullmatch(_one_group("[.,]"), text) else None


def as_numbers(texts: pa.Array, decimal: str) -> pa.Array:
    """Float64, with NaN for what is missing. The other mark than `decimal` counts where it can mean only one thing."""
    other = "," if decimal == "." else "."
    if not holds(texts, other.encode()):
        pointed = _with_points(texts) if decimal == "," else texts
        if (numbers := _cast(pointed)) is not None or (numbers := _cast(_tidy(pointed))) is not None:
            return numbers
    texts = pc.replace_substring_regex(_tidy(texts), f"^{_MINUS}", "-")
    texts = pc.replace_substring_regex(texts, r"^\+([\d.])", r"\1")
    doubtful = _matches(texts, _one_group(re.escape(other)))
    for gap, mark in ((",", r"\."), (r"\.", ","), (_GAP, "[.,]")):
        grouped = _matches(texts, rf"-?\d{{1,3}}(?:{gap}\d{{3}})+(?:{mark}\d+)|-?\d{{1,3}}(?:{gap}\d{{3}}){{2,}}")
        if gap == _GAP:
            grouped = pc.or_(grouped, _matches(texts, rf"-?\d{{1,3}}{gap}\d{{3}}"))
        if pc.any(grouped).as_py():
            texts = pc.if_else(grouped, pc.replace_substring_regex(texts, gap, ""), texts)
    texts = _with_points(texts)
    row = pc.index(pc.or_(doubtful, pc.invert(_matches(texts, _PLAIN))), True).as_py()
    if row < 0:
        return texts.cast(pa.float64())
    if doubtful[row].as_py():
        cause = f"where {other!r} may be a decimal mark or set off thousands. Save numbers with a decimal point only"
        raise NotANumberError(row, cause)
    raise NotANumberError(row, "which is not a number. Correct it, or leave the field empty to exclude the point")


def holds(texts: pa.Array, characters: bytes) -> bool:
    """Whether any of the texts may have one of the characters."""
    joined = bytes(texts.buffers()[2] or b"")
    return any(character in joined for character in characters)


def _one_group(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}{mark}\d{{3}}"


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def _tidy(texts: pa.Array) -> pa.Array:
    texts = pc.ascii_trim_whitespace(texts)
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(MISSING)), "nan", texts)


def _with_points(texts: pa.Array) -> pa.Array:
    """Commas become points. No text changes its length, so this is one pass over their bytes."""
    valid, offsets, data = texts.buffers()
    changed = pa.py_buffer(bytes(data or b"").replace(b",", b"."))
    return pa.Array.from_buffers(texts.type, len(texts), [valid, offsets, changed], offset=texts.offset)


def _cast(texts: pa.Array) -> pa.Array | None:
    try:
        texts[:16].cast(pa.float64())  # Arrow is slow to fail, since it words an error for every value.
        return texts.cast(pa.float64())
    except pa.ArrowInvalid, UnicodeDecodeError:
        return None
