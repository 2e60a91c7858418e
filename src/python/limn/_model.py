"""Loading a model, and using it."""

from __future__ import annotations

import itertools
import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, overload

from . import _limn
from ._pictures import PathLike, Picture, file_contents, is_one
from ._transcript import (
    LanguageModel,
    TranscribeOptions,
    Transcript,
    read_language_model,
    to_transcript,
)
from ._translation import Alternative, TranslateOptions, Translation
from ._worker import Worker

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger("limn")

# Pictures are converted this many batches at a time, which bounds the memory that they take.
BATCHES_AT_ONCE = 4


class DecodeOptions(TypedDict, total=False):
    """The keyword arguments of `Model.caption`. Each is a flag of `limn caption` too."""

    prompt: str
    beam_size: int
    n_best: int
    max_length: int
    length_penalty: float
    no_repeat_trigrams: bool
    no_unk: bool
    sample_max: bool
    temperature: float
    top_k: int
    top_p: float
    seed: int
    split_image: bool
    batch_size: int


class Candidate(NamedTuple):
    """One of the `n_best` captions of a picture."""

    caption: str
    logprob: float


@dataclass(frozen=True)
class Result:
    """What a model said of one picture.

    Attributes:
        caption: The text, or None if the picture could not be read.
        logprob: The model's log-probability of the caption, or None likewise.
        file: The picture's path, if it was given by one.
        error: Why the picture could not be read, or None if it could.
        cut: Whether the caption reached the most tokens before its end.
        n_best: The `n_best` captions, of which `caption` is the first.
    """

    caption: str | None
    logprob: float | None
    file: str | None = None
    error: str | None = None
    cut: bool = False
    n_best: tuple[Candidate, ...] = field(default=(), repr=False)


class Request(NamedTuple):
    """A picture as the compiled module takes it, or the reason why it is none."""

    file: str | None = None
    contents: bytes = b""
    failure: Exception | None = None

    @classmethod
    def of(cls, picture: object) -> Request:
        try:
            if not isinstance(picture, str | os.PathLike):
                return cls(contents=file_contents(picture))
            if b"\0" in os.fsencode(picture):
                raise ValueError("a path cannot hold a null byte")
            return cls(os.fsdecode(picture))
        except Exception as failure:  # Pillow raises many kinds for a damaged file.
            return cls(failure=failure)

    def checked(self) -> Request:
        """Raises what a single picture should: Python's usual exception for a missing file."""
        if self.failure:
            raise self.failure
        if self.file is not None:
            Path(self.file).stat()
        return self

    def for_module(self) -> tuple[bytes, bool]:
        return (self.contents, False) if self.file is None else (os.fsencode(self.file), True)


class Model:
    """A model of any task, from `load`. Threads may share it, and their calls take turns."""

    def __init__(self, pipeline: _limn.Pipeline, worker: Worker) -> None:
        self._pipeline = pipeline
        self._worker = worker

    def __repr__(self) -> str:
        return f"<limn.Model {self.info['model']!r}>"

    @property
    def info(self) -> dict[str, Any]:
        """What `limn info --json` prints, for the first model if this is an ensemble."""
        return dict(json.loads(self._pipeline.info()))

    @overload
    def caption(self, pictures: Picture, **options: Unpack[DecodeOptions]) -> Result: ...
    @overload
    def caption(
        self, pictures: Iterable[Picture], **options: Unpack[DecodeOptions]
    ) -> list[Result]: ...
    def caption(self, pictures: Any, **options: Unpack[DecodeOptions]) -> Result | list[Result]:
        """Captions one picture or many.

        Args:
            pictures: A path, an image file's contents, a Pillow image or an array; or any iterable
                of those, a folder, or an array of four dimensions. An array is RGB, RGBA or grey,
                with its channels last or first, and holds bytes or floats from 0 to 1.
            options: See `DecodeOptions`. Those that are left out are the model's own.

        Returns:
            A result for one picture, or a list of them in order for many. Among many, a picture
            that cannot be read is logged and has an `error`, and the others are captioned.

        Raises:
            OSError, TypeError, ValueError or limn.Error: A single picture cannot be read.
            TypeError or ValueError: An option is unknown, or does not suit the model.
        """
        if not is_one(pictures):
            return list(self.stream(pictures, **options))
        chosen = self._pipeline.options(options)
        [result] = self._run([Request.of(pictures).checked()], chosen, 0)
        if result.error:
            raise _limn.Error(f"{result.file or 'the picture'}: {result.error}")
        return result

    def stream(
        self, pictures: Picture | Iterable[Picture], **options: Unpack[DecodeOptions]
    ) -> Iterator[Result]:
        """Yields the results that `caption` would list, a few batches at a time.

        It suits a folder or a generator whose results should be saved as they come.
        """
        return self._stream(self._each_of(pictures), self._pipeline.options(options))

    @overload
    def translate(  # type: ignore[overload-overlap]
        self, lines: str, **options: Unpack[TranslateOptions]
    ) -> Translation: ...
    @overload
    def translate(
        self, lines: Iterable[str], **options: Unpack[TranslateOptions]
    ) -> list[Translation]: ...
    def translate(
        self, lines: str | Iterable[str], **options: Unpack[TranslateOptions]
    ) -> Translation | list[Translation]:
        """Translates one line or many, as `limn translate` does.

        Args:
            lines: A str, or any iterable of them, such as an open file. Line breaks inside one
                count as spaces.
            options: See `TranslateOptions`. Those that are left out are the model's own.

        Returns:
            A result for a str, or a list of them in order for an iterable.

        Raises:
            TypeError: A line is not a str, or an option is unknown.
            ValueError: The model is not a translator, or an option is out of range.
        """
        texts = [lines] if isinstance(lines, str) else list(lines)
        for text in texts:
            if not isinstance(text, str):
                raise TypeError(f"a line must be a str, not {type(text).__name__}")
            text.encode()  # A lone surrogate raises Python's usual exception.
        chosen = self._pipeline.options(options)
        results = []
        for cut, found in self._worker.call(partial(self._pipeline.translate, texts, chosen)):
            n_best = tuple(Alternative(*each) for each in found)
            results.append(Translation(*n_best[0], cut=cut, n_best=n_best))
        return results[0] if isinstance(lines, str) else results

    @overload
    def transcribe(
        self,
        lines: Picture,
        *,
        language_model: LanguageModel = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript: ...
    @overload
    def transcribe(
        self,
        lines: Iterable[Picture],
        *,
        language_model: LanguageModel = None,
        **options: Unpack[TranscribeOptions],
    ) -> list[Transcript]: ...
    def transcribe(
        self,
        lines: Any,
        *,
        language_model: LanguageModel = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript | list[Transcript]:
        """Reads the picture of one line of writing, or of many, as `limn transcribe` does.

        Args:
            lines: Pictures, as `caption` takes them.
            language_model: The path of an ARPA file, or transcripts to build an n-gram from.
            options: See `TranscribeOptions`.

        Returns:
            A result for one picture, or a list of them in order for many. Among many, a picture
            that cannot be read is logged and has an `error`.

        Raises:
            OSError, TypeError, ValueError or limn.Error: A single picture cannot be read.
            ValueError: The model is not a line reader, or an option is out of range.
        """
        chosen = self._pipeline.line_options(options, *read_language_model(language_model))
        if is_one(lines):
            request = Request.of(lines).checked()
            [result] = self._transcribe([request], chosen)
            if result.error:
                raise _limn.Error(f"{result.file or 'the picture'}: {result.error}")
            return result
        results: list[Transcript] = []
        pictures = self._each_of(lines)
        while requests := list(itertools.islice(pictures, BATCHES_AT_ONCE * chosen.batch_size)):
            results += self._transcribe(requests, chosen)
        for index, result in enumerate(results):
            if result.error:
                log.warning("%s: %s", result.file or f"picture {index}", result.error)
        return results

    def transcribe_page(
        self,
        file: PathLike,
        *,
        language_model: LanguageModel = None,
        **options: Unpack[TranscribeOptions],
    ) -> list[Transcript]:
        """Reads each line of a PAGE or ALTO file, whose picture is beside it or one folder up."""
        chosen = self._pipeline.line_options(options, *read_language_model(language_model))
        name = os.fsdecode(file)
        Path(name).stat()  # A missing file raises Python's usual exception.
        work = partial(self._pipeline.transcribe_page, os.fsencode(name), chosen)
        ids, answers = self._worker.call(work)
        return [to_transcript(each, name, line) for each, line in zip(answers, ids, strict=True)]

    def _transcribe(self, requests: list[Request], options: _limn.Options) -> list[Transcript]:
        pictures = [each.for_module() for each in requests]
        answers = self._worker.call(partial(self._pipeline.transcribe, pictures, options))
        return [
            Transcript(None, file=request.file, error=str(request.failure))
            if request.failure
            else to_transcript(answer, request.file)
            for request, answer in zip(requests, answers, strict=True)
        ]

    def _each_of(self, pictures: Any) -> Iterator[Request]:
        for picture in (
            [pictures] if is_one(pictures) or isinstance(pictures, str | os.PathLike) else pictures
        ):
            if isinstance(picture, str | os.PathLike) and not is_one(picture):
                try:
                    files = self._worker.call(partial(_limn.list_images, os.fsencode(picture)))
                except _limn.Error as failure:
                    yield Request(os.fsdecode(picture), failure=failure)
                    continue
                if not files:
                    log.warning("%s has no images", os.fspath(picture))
                yield from (Request(os.fsdecode(file)) for file in files)
            else:
                yield Request.of(picture)

    def _stream(self, pictures: Iterator[Request], options: _limn.Options) -> Iterator[Result]:
        size = BATCHES_AT_ONCE * options.batch_size
        seen = captioned = 0
        while requests := list(itertools.islice(pictures, size)):
            for result in self._run(requests, options, captioned):
                if result.error:
                    log.warning("%s: %s", result.file or f"picture {seen}", result.error)
                else:
                    captioned += 1
                seen += 1
                yield result

    def _run(self, requests: list[Request], options: _limn.Options, first: int) -> list[Result]:
        # A failed request keeps its place, so that the batches are those of the command line.
        pictures = [each.for_module() for each in requests]
        answers = self._worker.call(partial(self._pipeline.run, pictures, options, first))
        results = []
        for request, (error, cut, captions) in zip(requests, answers, strict=True):
            if error:
                results.append(Result(None, None, request.file, str(request.failure or error)))
                continue
            if cut and options.max_length == 0:
                log.warning("a caption had not ended at the model's limit; max_length allows more")
            n_best = tuple(Candidate(*each) for each in captions)
            results.append(Result(*n_best[0], file=request.file, cut=cut, n_best=n_best))
        return results


def load(
    model: PathLike | Sequence[PathLike] | None = None,
    *,
    base_model: PathLike | None = None,
    gpuid: int | None = None,
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] | None = None,
    threads: int | None = None,
) -> Model:
    """Loads a model, which may be downloaded first.

    Args:
        model: A checkpoint, a Hugging Face name, or the folder of a transformers model or a PEFT
            adapter; or a list of them for an ensemble. The default is the pretrained SmolVLM.
        base_model: Where the model that it was fine-tuned from is, if that has moved.
        gpuid: The GPU's number, or -1 for the CPU. The default is GPU 0 if it can be used.
        precision: The type to compute in. The default is that of the `limn` command.
        threads: How many CPU threads to use. The default is all that the process may use.

    Raises:
        FileNotFoundError: There is no such model.
        limn.Error: The model is damaged or of another kind, or cannot be downloaded.
    """
    if model is None:
        model = _limn.default_model
    names = [model] if isinstance(model, str | bytes | os.PathLike) else model
    device = {"gpuid": gpuid, "precision": precision, "threads": threads}
    arguments = [os.fsencode(name) for name in names], os.fsencode(base_model or ""), device
    worker = Worker()
    return Model(worker.call(partial(_limn.load, *arguments)), worker)
