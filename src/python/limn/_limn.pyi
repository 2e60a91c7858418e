from collections.abc import Mapping, Sequence

from ._transcript import Answer

version: str
default_model: str

class Error(RuntimeError): ...

class Stop:
    def __init__(self) -> None: ...
    def request(self) -> None: ...

class Options:
    @property
    def batch_size(self) -> int: ...
    @property
    def max_length(self) -> int: ...

class Pipeline:
    def options(self, keywords: Mapping[str, object], /) -> Options: ...
    def run(
        self,
        pictures: Sequence[tuple[bytes, bool]],
        options: Options,
        first_source: int,
        stop: Stop,
        /,
    ) -> list[tuple[str, bool, list[tuple[str, float]]]]: ...
    def translate(
        self, lines: Sequence[str], options: Options, stop: Stop, /
    ) -> list[tuple[bool, list[tuple[str, float, float]]]]: ...
    def line_options(
        self, keywords: Mapping[str, object], arpa: str, transcripts: Sequence[str], /
    ) -> Options: ...
    def transcribe(
        self, pictures: Sequence[tuple[bytes, bool]], options: Options, stop: Stop, /
    ) -> list[Answer]: ...
    def transcribe_page(
        self, file: bytes, options: Options, stop: Stop, /
    ) -> tuple[list[str], list[Answer]]: ...
    def info(self) -> str: ...

def load(
    models: Sequence[bytes], base_model: bytes, keywords: Mapping[str, object], stop: Stop, /
) -> Pipeline: ...
def list_images(folder: bytes, stop: Stop, /) -> list[bytes]: ...
def score(
    pairs: Sequence[tuple[str, Sequence[str]]], tokenizer: str | None, stop: Stop, /
) -> dict[str, float]: ...
