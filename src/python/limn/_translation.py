"""What `Model.translate` takes and gives."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict


class TranslateOptions(TypedDict, total=False):
    """The keyword arguments of `Model.translate`. Each is a flag of `limn translate` too."""

    beam_size: int
    n_best: int
    max_length: int
    length_penalty: float
    no_repeat_trigrams: bool
    batch_size: int


class Alternative(NamedTuple):
    """One of the `n_best` translations of a line."""

    translation: str
    logprob: float
    score: float


@dataclass(frozen=True)
class Translation:
    """What a model made of one line.

    Attributes:
        translation: The text, which is one line. It is empty for an empty source.
        logprob: The model's log-probability of it.
        score: That, divided by its length to the power of `length_penalty`.
        cut: Whether it reached the most tokens before its end.
        n_best: The `n_best` translations, of which this is the first.
    """

    translation: str
    logprob: float
    score: float
    cut: bool = False
    n_best: tuple[Alternative, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return self.translation
