"""Writes tracebacks as Python does, but with only the author's frames, and short enough for the host to show whole."""

import linecache
import re
import traceback
from collections.abc import Iterator
from itertools import takewhile
from types import FrameType, TracebackType

import trainhost_importer as importer

# The host shows 100 lines of an error. A frame takes about three.
MAX_LINES = 90
FIRST_FRAMES, LAST_FRAMES = 6, 18
MAX_CHAINED = 3

HEADER = "Traceback (most recent call last):\n"
# How Python says that a size does not fit in 32 bits.
TOO_LARGE = re.compile("index-sized integer|ssize_t|repeated .* too long")

# A frame, its instruction and its line.
Place = tuple[FrameType, int, int]


def of_exception(error: BaseException) -> str:
    return shorten("".join(format_chain(error, MAX_CHAINED)))


def of_stack(frame: FrameType | None) -> str:
    """Says where a running frame is. It is empty if none of the author's code led there."""
    places = []
    while frame:
        places.append((frame, frame.f_lasti, frame.f_lineno or 0))
        frame = frame.f_back
    return shorten("".join(format_places(authors(places[::-1]))))


def format_chain(error: BaseException, depth: int) -> Iterator[str]:
    if depth > 1 and error.__cause__:
        yield from format_chain(error.__cause__, depth - 1)
        yield "\nThe above exception was the direct cause of the following exception:\n\n"
    elif depth > 1 and error.__context__ and not error.__suppress_context__:
        yield from format_chain(error.__context__, depth - 1)
        yield "\nDuring handling of the above exception, another exception occurred:\n\n"
    places = []
    entry = error.__traceback__
    while entry:
        places.append((entry.tb_frame, entry.tb_lasti, entry.tb_lineno or 0))
        entry = entry.tb_next
    shown = authors(places)
    if is_sdk_fault(places):
        innermost = takewhile(lambda place: not shown or place is not shown[-1], reversed(places))
        shown += [place for place in innermost if not is_runtime(place)][::-1]
    yield from format_places(shown)
    # It needs the traceback to suggest a name.
    summary = traceback.TracebackException(type(error), error, error.__traceback__, limit=0, compact=True)
    yield from summary.format_exception_only()
    if isinstance(error, ModuleNotFoundError) and error.name and (advice := importer.advice(error.name)):
        yield advice + "\n"
    if isinstance(error, ImportError) and "no known parent package" in str(error):
        yield "A plugin's main file is a script, so it imports the files beside it without the dot.\n"
    if isinstance(error, MemoryError) or isinstance(error, OverflowError) and TOO_LARGE.search(str(error)):
        yield "Python's objects must fit in the plugin's own memory. Keep large arrays in tensors, which the host holds.\n"


def filename(place: Place) -> str:
    return place[0].f_code.co_filename


def is_runtime(place: Place) -> bool:
    name = filename(place)
    if name.startswith((importer.SDK_ROOT, importer.LIBRARY_ROOT)):
        return name.startswith(importer.LIBRARY_ROOT + "importlib/")
    return name.startswith(("/", "<frozen importlib"))


def is_sdk_fault(places: list[Place]) -> bool:
    """Whether an exception came from the SDK without its meaning to raise one. Then only its frames can explain it."""
    if not places or not filename(places[-1]).startswith(importer.SDK_ROOT):
        return False
    if filename(places[-1]).endswith("/raw.py"):
        return False  # It checks its arguments by converting them.
    return not linecache.getline(filename(places[-1]), places[-1][2]).lstrip().startswith("raise ")


def authors(places: list[Place]) -> list[Place]:
    """Keeps the author's frames, and those of the library that the author's code called."""
    kept = []
    is_shown = False
    for place in places:
        if not filename(place).startswith((importer.LIBRARY_ROOT, "<")):
            is_shown = not filename(place).startswith("/")
        if is_shown and not is_runtime(place):
            kept.append(place)
    return kept


def format_places(places: list[Place]) -> list[str]:
    def lines(part: list[Place]) -> list[str]:
        chain = None
        for frame, instruction, line in reversed(part):
            chain = TracebackType(chain, frame, instruction, line)
        return traceback.format_tb(chain)

    left_out = len(places) - FIRST_FRAMES - LAST_FRAMES
    if left_out > 1:
        return [HEADER, *lines(places[:FIRST_FRAMES]), f"  [{left_out} more frames]\n", *lines(places[-LAST_FRAMES:])]
    return [HEADER, *lines(places)] if places else []


def shorten(text: str) -> str:
    lines = text.split("\n", 100 * MAX_LINES)
    if len(lines) > MAX_LINES:
        half = MAX_LINES // 2
        lines[half:-half] = ["  [...]"]
    return "\n".join(line[:2000] for line in lines)
