"""What `Model.transcribe` takes and gives."""

import gzip
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypedDict

LanguageModel = str | os.PathLike[str] | Iterable[str] | None


class TranscribeOptions(TypedDict, total=False):
    """The keyword arguments of `Model.transcribe`. Each is a flag of `limn transcribe` too."""

    beam_size: int
    language_model_weight: float
    insertion_bonus: float
    batch_size: int


class Word(NamedTuple):
    """A word of a line. Its box is its left, top, width and height."""

    text: str
    confidence: float
    box: tuple[int, int, int, int]


@dataclass(frozen=True)
class Transcript:
    """What a model read in one line.

    Attributes:
        text: The line's text, or None if it has an `error`.
        symbols: The same as a symbol table names it, with "<space>" between words.
        confidence: The mean probability of the symbols, from 0 to 1.
        words: Its words, with their places in the picture or the page.
        file: The picture's or the page's path, if it came as one.
        line: Its id within a page.
        error: Why it could not be read.
    """

    text: str | None
    symbols: tuple[str, ...] = field(default=(), repr=False)
    confidence: float = 0.0
    words: tuple[Word, ...] = field(default=(), repr=False)
    file: str | None = None
    line: str | None = None
    error: str | None = None

    def __str__(self) -> str:
        return self.text or ""


Answer = tuple[str, str, list[str], float, list[tuple[str, float, tuple[int, int, int, int]]]]


def to_transcript(answer: Answer, file: str | None, line: str | None = None) -> Transcript:
    error, text, symbols, confidence, words = answer
    if error:
        return Transcript(None, file=file, line=line, error=error)
    return Transcript(text, tuple(symbols), confidence, tuple(Word(*w) for w in words), file, line)


def read_language_model(source: LanguageModel) -> tuple[str, list[str]]:
    """Returns the text of an ARPA file, or else the transcripts to build a model from."""
    if source is None:
        return "", []
    if not isinstance(source, str | os.PathLike):
        if texts := list(source):
            return "", texts
        raise ValueError("language_model has no transcripts")
    path = Path(source)
    contents = path.read_bytes()
    text = (gzip.decompress(contents) if path.suffix == ".gz" else contents).decode("utf-8-sig")
    if "\\data\\" not in text:
        raise ValueError(f"{path} is not an ARPA file; give transcripts as a list of strings")
    return text, []
