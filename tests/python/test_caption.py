"""limn.load, Model.caption and limn.score give what the command gives."""

import io
import json
import logging
import os

import limn
import numpy as np
import pytest
from conftest import BASE, FIXTURES, PROMPT, command
from PIL import Image


def said(result):
    return result.caption, result.logprob


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beam_size": 1, "prompt": "Größe?"},
        {"sample_max": False, "seed": 5, "top_k": 20, "temperature": 0.8, "batch_size": 2},
        {"max_length": 3, "split_image": True},
    ],
)
def test_results_equal_the_commands(model, tuned, pictures, options):
    flags = [f"--{name}={str(v).lower() if type(v) is bool else v}" for name, v in options.items()]
    printed = command("caption", "--model", tuned, "--threads=1", *flags, *pictures)
    assert [(r.file, *said(r), r.cut) for r in model.caption(pictures, **options)] == [
        (line["file"], line["caption"], line["logprob"], "cut" in line) for line in printed
    ]


def test_the_default_model_and_a_released_checkpoint_load(pictures):
    released = FIXTURES / "format1/model_idlstm.last.safetensors"
    for name, loaded in [(BASE, limn.load()), (released, limn.load(released))]:
        [line] = command("caption", "--model", name, "--max_length=4", pictures[0])
        assert loaded.caption(pictures[0], max_length=4).caption == line["caption"]


def test_info_is_the_commands(model, tuned):
    assert [model.info] == command("info", tuned)
    assert model.info["prompt"] == PROMPT


def test_n_best_lists_the_caption_first(model, pictures):
    result = model.caption(pictures[0], n_best=3)
    assert len(set(result.n_best)) == 3
    assert result.n_best[0] == said(result)


def test_every_kind_of_picture_gives_one_result(model, pictures):
    path = pictures[0]
    array = np.asarray(Image.open(path))
    kinds = [
        *(str(path), path.read_bytes(), memoryview(path.read_bytes())),
        *(io.BytesIO(path.read_bytes()), Image.open(path), Image.open(path).convert("RGBA")),
        *(array, array.transpose(2, 0, 1), array / 255, array.astype(int)),
        np.asfortranarray(array),
    ]
    expected = said(model.caption(path))
    assert [said(model.caption(kind)) for kind in kinds] == [expected] * len(kinds)
    assert said(model.caption(array[..., ::-1])) != expected


def test_transparency_and_rotation_are_read_as_in_a_file(model, tmp_path):
    array = np.random.default_rng(0).integers(0, 256, (20, 30, 4), np.uint8)
    Image.fromarray(array).save(tmp_path / "clear.png")
    expected = said(model.caption(tmp_path / "clear.png"))
    assert said(model.caption(array)) == said(model.caption(Image.fromarray(array))) == expected

    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(array[..., :3]).save(tmp_path / "turned.png", exif=exif)
    expected = said(model.caption(np.rot90(array[..., :3], -1)))
    assert said(model.caption(Image.open(tmp_path / "turned.png"))) == expected
    assert said(model.caption(tmp_path / "turned.png")) == expected


def test_16_bit_pillow_images_are_read_as_their_files_are(model, tmp_path):
    levels = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint16) * 257
    Image.fromarray(levels).save(tmp_path / "deep.pgm")
    expected = said(model.caption(tmp_path / "deep.pgm"))
    assert said(model.caption(Image.open(tmp_path / "deep.pgm"))) == expected
    assert said(model.caption(Image.frombytes("I;16L", (30, 20), levels.tobytes()))) == expected


def test_many_may_be_a_folder_a_generator_or_a_stack(model, pictures):
    expected = [said(result) for result in model.caption(pictures)]
    stack = np.stack([Image.open(path) for path in pictures])
    for many in (pictures[0].parent, iter(pictures), stack, np.array(list(map(str, pictures)))):
        assert [said(result) for result in model.caption(many)] == expected
    assert model.caption([]) == []


def test_stream_reads_no_further_than_it_must(model, pictures):
    source = iter(pictures)
    assert next(model.stream(source, batch_size=1)).file == str(pictures[0])
    assert len(list(source)) > 10


def test_a_name_need_not_be_utf8(model, pictures, tmp_path):
    odd = tmp_path / os.fsdecode(b"caf\xe9.png")
    odd.write_bytes(pictures[0].read_bytes())
    [result] = model.caption(tmp_path)
    assert (result.file, result.caption) == (str(odd), model.caption(pictures[0]).caption)


def test_bad_pictures_are_reported_and_the_others_kept(model, pictures, caplog):
    bad = ["absent.png", pictures[0].read_bytes()[:60], None, np.zeros((5, 5, 7)), b""]
    with caplog.at_level(logging.WARNING, "limn"):
        first, *failed, last = model.caption([pictures[0], *bad, pictures[1]])
    assert [first.caption, last.caption] == [r.caption for r in model.caption(pictures[:2])]
    assert all(result.caption is None and result.error for result in failed)
    assert "not NoneType" in failed[2].error
    assert [record.name for record in caplog.records] == ["limn"] * len(bad)
    assert "absent.png" in caplog.messages[0]


@pytest.mark.parametrize(
    ("picture", "error", "words"),
    [
        ("absent.png", FileNotFoundError, "absent.png"),
        (b"not a picture", limn.Error, "the picture"),
        (7, TypeError, "not int"),
        (np.full((4, 4, 3), 200.0), ValueError, "from 0 to 1"),
    ],
)
def test_one_bad_picture_raises(model, picture, error, words):
    with pytest.raises(error, match=words):
        model.caption(picture)


@pytest.mark.parametrize(
    ("options", "error"),
    [({"beams": 2}, TypeError), ({"beam_size": "2"}, TypeError), ({"beam_size": 0}, ValueError)],
)
def test_a_bad_option_is_named(model, pictures, options, error):
    with pytest.raises(error, match=next(iter(options))):
        model.caption(pictures, **options)


def test_a_model_that_is_missing_or_damaged_raises(tuned, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        limn.load(tmp_path / "absent.safetensors")
    (tmp_path / "cut.safetensors").write_bytes(tuned.read_bytes()[:-9])
    with pytest.raises(limn.Error, match="cut"):
        limn.load(tmp_path / "cut.safetensors")


@pytest.mark.parametrize(
    "texts",
    [
        ["A dog runs on the grass.", "The dog's wet.", "Two men play chess!", "men play"],
        ["一只狗在草地上跑", "一只狗在水里", "两个人在下棋", "两个人坐着"],
    ],
)
def test_scores_equal_the_commands(tmp_path, texts):
    references = {"a.jpg": texts[:2], "b.jpg": texts[2]}
    predictions = {"a.jpg": texts[0][:-3], "b.jpg": texts[3]}
    for name, captions in [("references", references), ("predictions", predictions)]:
        (tmp_path / f"{name}.json").write_text(json.dumps(captions))
    flags = ["--references=references.json", "--predictions=predictions.json"]
    [printed] = command("score", *flags, cwd=tmp_path)
    assert limn.score(references, predictions) == printed["metrics"]
    assert printed["metrics"]["CIDEr"] > 0


def test_score_names_a_prediction_without_references():
    with pytest.raises(ValueError, match="'b' has no references"):
        limn.score({"a": ["x"]}, {"a": "x", "b": "y"})
