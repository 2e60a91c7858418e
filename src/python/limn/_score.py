"""The captioning metrics."""

import logging
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Literal, TypeVar

from . import _limn
from ._worker import Worker

Key = TypeVar("Key")


def score(
    references: Mapping[Key, str | Iterable[str]],
    predictions: Mapping[Key, str],
    *,
    tokenizer: Literal["word", "char", "pretokenized"] | None = None,
) -> dict[str, float]:
    """Scores captions as `limn score` and the official COCO scorer do.

    Args:
        references: People's caption or captions for each picture, under any kind of key.
        predictions: One caption for each picture to score. The others' references are ignored.
        tokenizer: How to cut captions into words. The default goes by the references' script.

    Returns:
        "Bleu_1" to "Bleu_4", "ROUGE_L" and "CIDEr". Papers often print these times 100.

    Raises:
        ValueError: There are no predictions, or one has no references.
        TypeError: A caption is not a str.
    """
    if not predictions:
        raise ValueError("there are no predictions to score")
    pairs = []
    for key, prediction in predictions.items():
        given = references.get(key, ())
        texts = [given] if isinstance(given, str) else list(given)
        if not texts:
            raise ValueError(f"the prediction for {key!r} has no references")
        for text in (prediction, *texts):
            if not isinstance(text, str):
                raise TypeError(f"a caption of {key!r} must be a str, not {type(text).__name__}")
        pairs.append((prediction, texts))
    if len(pairs) == 1:
        logging.getLogger("limn").warning(
            "CIDEr weighs words by their rarity among the pictures, so for one it is always 0"
        )
    return Worker().call(partial(_limn.score, pairs, tokenizer))
