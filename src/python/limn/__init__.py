"""Captions, translates or transcribes, with any model that the limn command trains or runs.

>>> import limn
>>> model = limn.load("model_id.safetensors")
>>> model.caption("photo.jpg").caption
'A dog runs along the beach.'

Messages go to the logger named "limn". Training is the command's job: see `limn train --help`.
"""

from ._limn import Error
from ._limn import version as __version__
from ._model import Candidate, DecodeOptions, Model, Result, load
from ._pictures import Picture
from ._score import score
from ._transcript import TranscribeOptions, Transcript, Word
from ._translation import Alternative, TranslateOptions, Translation

__all__ = [
    "Alternative",
    "Candidate",
    "DecodeOptions",
    "Error",
    "Model",
    "Picture",
    "Result",
    "TranscribeOptions",
    "Transcript",
    "TranslateOptions",
    "Translation",
    "Word",
    "__version__",
    "load",
    "score",
]
