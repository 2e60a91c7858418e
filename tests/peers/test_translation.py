"""Parallel text as users have it, and the scores against sacreBLEU's."""

import csv
import gzip
import random
import subprocess

import h5py
import pytest
import sacrebleu
import sentencepiece
from conftest import PROGRAM

ENGLISH = ['"Stop," she said.', "A dog runs; a cat sleeps.", "It costs 1,000.50 & more.", "Go!"]
GERMAN = ["„Halt“, sagte sie.", "Ein Hund läuft; die Katze schläft.", "Es kostet viel.", "Geh!"]
FILES = ["--source=en", "--target=de"]
TRAIN = [
    *("train", "--input_h5=data.h5", "--input_json=data.json", "--input_encoding_size=8"),
    *("--num_layers=1", "--max_iters=1"),
]


def write(limn, name, lines, end="\n", encoding="utf-8"):
    (limn.folder / name).write_bytes("".join(line + end for line in lines).encode(encoding))


def prepare(limn, *flags, **options):
    return limn.run("prepro", "--task=translate", "--num_val=0", *flags, **options)


def prepared(limn, *flags):
    prepare(limn, *flags)
    with h5py.File(limn.folder / "data.h5") as file:
        return {name: file[name][:].tolist() for name in file if name not in ("lines", "pair_id")}


@pytest.fixture
def clean(limn):
    write(limn, "en", ENGLISH)
    write(limn, "de", GERMAN)
    return prepared(limn, *FILES)


@pytest.mark.parametrize("tokenizer", ["13a", "none", "zh"])
@pytest.mark.parametrize(("references", "lowercase", "size"), [(1, 0, 300), (3, 1, 300), (1, 0, 2)])
def test_scores_equal_sacrebleus(limn, tokenizer, references, lowercase, size):
    words = [
        *("the", "Dog", "1,000.5", "3-4", "e.g.,", "it's", "&quot;", "&amp;lt;", "<skipped>", "…"),
        *(
            "我们",
            "狗。",
            "“好”",
            "Straße",
            "cafe\u0301",
            "\u00a0",
            "\u3000",
            "𠀀",
            "(a)",
            ".",
            "7.",
        ),
    ]
    draw = random.Random(size).choices

    def lines():
        return [" ".join(draw(words, k=draw(range(9))[0])) + " the" * 2 for _ in range(size)]

    predictions, *wanted = [lines() for _ in range(1 + references)]
    predictions[0] = ""
    for name, text in enumerate([predictions, *wanted]):
        write(limn, str(name), text)
    flags = [f"--bleu_tokenizer={tokenizer}", f"--lowercase={lowercase}", "--predictions=0"]
    ours = limn.json("score", "--task=translate", *flags, "--references", *range(1, 1 + references))
    peers = {
        "BLEU": sacrebleu.BLEU(tokenize=tokenizer, lowercase=lowercase, force=True),
        "chrF": sacrebleu.CHRF(lowercase=lowercase),
    }
    for name, peer in peers.items():
        assert ours["metrics"][name] == pytest.approx(peer.corpus_score(predictions, wanted).score)
        settings = str(peer.get_signature()).split("|version")[0]
        assert ours["signature"][name].startswith(settings + "|version:limn")


def test_files_as_they_are_really_saved_give_the_same_data(limn, clean):
    write(limn, "en", [*ENGLISH, ""], end="\r\n", encoding="utf-16")
    untidy = [f" {line.replace(' ', chr(13), 1)}\t".replace("ä", "a\u0308") for line in GERMAN]
    (limn.folder / "de").write_bytes(gzip.compress("\n".join(untidy).encode("utf-8-sig")))
    assert prepared(limn, *FILES) == clean
    write(limn, "de", GERMAN, end="\r", encoding="cp1252")
    assert "line 1 of de is not text in UTF-8" in prepare(limn, *FILES, status=1).stderr
    assert prepared(limn, *FILES, "--encoding=cp1252") == clean


@pytest.mark.parametrize("delimiter", ",;\t")
def test_two_columns_of_a_table_give_the_same_data(limn, clean, delimiter):
    with (limn.folder / "table").open("w", newline="", encoding="utf-8-sig") as file:
        rows = [
            ("Our sentences",),
            (),
            ("id", "de", "en"),
            *zip("1234", GERMAN, ENGLISH, strict=True),
        ]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    assert prepared(limn, "--source=table", "--source_column=en", "--target_column=de") == clean
    assert "--source_column" in prepare(limn, "--source=table", status=2).stderr


def test_a_table_with_tabs_may_leave_its_quotes_unescaped_but_one_with_commas_may_not(limn, clean):
    flags = ["--source=table", "--source_column=1", "--target_column=2"]
    write(limn, "table", map("\t".join, zip(ENGLISH, GERMAN, strict=True)))
    assert prepared(limn, *flags) == clean
    write(limn, "table", ["a,b", "", "c,d", "Yes, please,Ja"])
    assert "line 4 of table has 3 cells" in prepare(limn, *flags, status=1).stderr


@pytest.mark.usefixtures("clean")
def test_unequal_or_damaged_files_are_refused_and_no_input_is_overwritten(limn):
    write(limn, "short", GERMAN[1:])
    message = prepare(limn, "--source=en", "--target=short", status=1).stderr
    assert "en has 4 lines, and short has 3 lines" in message
    (limn.folder / "cut.gz").write_bytes(gzip.compress("\n".join(GERMAN).encode())[:-4])
    assert "unexpected end" in prepare(limn, "--source=en", "--target=cut.gz", status=1).stderr
    assert "is an input" in prepare(limn, *FILES, "--output_json=de", status=2).stderr


def test_bad_pairs_leave_training_and_are_counted_but_stay_in_val_and_test(limn):
    write(limn, "en", [*ENGLISH, " ", "dog " * 3000, "Go!"])
    write(limn, "de", [*GERMAN, "Leer", "Hund " * 3000, "Hund " * 40])
    held_out = ["--val_source=en", "--val_target=de", "--test_source=en", "--test_target=de"]
    result = limn.json("prepro", "--task=translate", *FILES, *held_out)
    assert result["left_out"] == {"empty": 1, "overlong": 1, "lopsided": 1, "held_out": 0}
    assert result["splits"] == {"train": 4, "val": 7, "test": 7}
    assert "7 sentences of val" in limn.run(*TRAIN).stderr
    assert "(line 5)" in prepare(limn, *FILES, "--strict", status=1).stderr


def test_a_held_out_source_is_not_trained_on_with_another_translation(limn):
    write(limn, "en", ENGLISH * 2)
    write(limn, "de", GERMAN + [line.upper() for line in GERMAN])
    result = limn.json("prepro", "--task=translate", *FILES, "--num_val=1")
    assert (result["splits"]["train"], result["also_in_train"]) == (6, 0)


@pytest.mark.usefixtures("clean")
@pytest.mark.parametrize(
    ("array", "value", "fault"),
    [("target_tokens", 70000, "70000 for token"), ("source_lengths", 5000, "a length of 5000")],
)
def test_a_token_or_a_position_past_its_table_is_named_before_any_step(limn, array, value, fault):
    with h5py.File(limn.folder / "data.h5", "r+") as file:
        file[array][-1] = value
    message = limn.run(*TRAIN, status=1).stderr
    assert fault in message
    assert f"line 4 of {'de' if array == 'target_tokens' else 'en'}" in message
    assert "iteration" not in message


@pytest.mark.usefixtures("clean")
def test_a_given_sentencepiece_model_is_kept_in_the_checkpoint(limn):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ENGLISH + GERMAN),
        model_prefix=limn.folder / "given",
        vocab_size=45,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    data = prepared(limn, *FILES, "--sentencepiece_model=given.model")
    given = sentencepiece.SentencePieceProcessor(str(limn.folder / "given.model"))
    assert data["source_tokens"] == [token for line in ENGLISH for token in given.encode(line)]
    limn.run(*TRAIN)
    assert prepared(limn, *FILES, "--sentencepiece_model=model_id.safetensors") == data


@pytest.mark.usefixtures("clean")
def test_a_pipe_gets_each_answer_before_it_sends_the_next_line(limn):
    limn.run(*TRAIN)
    command = [PROGRAM, "translate", "--gpuid=-1", "--model=model_id.safetensors", "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=limn.folder, env=limn.environment, **pipes) as child:
        for number, line in enumerate([b"A dog.\n", b"\n"], 1):
            child.stdin.write(line)
            child.stdin.flush()
            assert f'"line":{number}'.encode() in child.stdout.readline()
        assert b"line 3 of standard input is not text" in child.communicate(b"\xff\n")[1]
