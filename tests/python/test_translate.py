import limn
import pytest
from conftest import FIXTURES, command

TRANSLATOR = FIXTURES / "translator/post_norm.safetensors"


def test_translations_equal_the_command_lines():
    lines = ["one two", "", "three 三"]
    model = limn.load(TRANSLATOR)
    printed = command("translate", "--model", TRANSLATOR, "--n_best=2", input="\n".join(lines))
    for result, expected in zip(model.translate(iter(lines), n_best=2), printed, strict=True):
        assert [each._asdict() for each in result.n_best] == expected["n_best"]
        assert str(result) == result.translation == expected["translation"]
    assert model.translate(lines[0]).translation == printed[0]["translation"]
    assert model.translate([]) == []


def test_the_wrong_kind_of_model_or_of_line_raises(model, pictures):
    with pytest.raises(ValueError, match="is a captioner"):
        model.translate("one")
    translator = limn.load(TRANSLATOR)
    with pytest.raises(ValueError, match="is a translator"):
        translator.caption(pictures[0])
    with pytest.raises(TypeError, match="not bytes"):
        translator.translate([b"one"])
