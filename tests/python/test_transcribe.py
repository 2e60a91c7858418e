import gzip

import limn
import pytest
from conftest import FIXTURES, command
from PIL import Image

READER = FIXTURES / "line_reader/lstm.safetensors"


@pytest.fixture
def line(tmp_path):
    file = tmp_path / "line.png"
    Image.frombytes("L", (90, 9), bytes(i * i % 251 for i in range(810))).save(file)
    return file


def test_transcripts_equal_the_command_lines(line):
    [printed] = command("transcribe", "--model", READER, line)
    model = limn.load(READER)
    result = model.transcribe(line)
    assert result.text == str(result) == printed["text"] != ""
    assert list(result.symbols) == printed["symbols"]
    assert result.confidence == printed["confidence"]
    assert [list(word.box) for word in result.words] == [word["box"] for word in printed["words"]]
    many = model.transcribe([Image.open(line), b"not a picture", line.read_bytes()])
    assert [each.text for each in many] == [result.text, None, result.text]
    assert many[1].error


def test_a_page_gives_its_lines(line):
    page = line.with_suffix(".xml")
    page.write_text(
        '<alto><Page><TextLine ID="a" WIDTH="90" HEIGHT="9"/><TextLine ID="b"/></Page></alto>'
    )
    model = limn.load(READER)
    whole, nowhere = model.transcribe_page(page)
    assert (whole.line, whole.text) == ("a", model.transcribe(line).text)
    assert "neither a baseline" in nowhere.error


def test_a_language_model_steers_the_search(line, tmp_path):
    model = limn.load(READER)
    arpa = tmp_path / "b.arpa.gz"
    arpa.write_bytes(gzip.compress(b"\\data\\\n\\1-grams:\n0 b\n-9 <space>\n-1 </s>\n\\end\\\n"))
    for source in (arpa, ["b" * 30] * 50):
        result = model.transcribe(line, language_model=source, language_model_weight=5)
        assert set(result.text) == {"b"}
    with pytest.raises(ValueError, match="without a language_model"):
        model.transcribe(line, insertion_bonus=1)
