#!/usr/bin/env python3
"""Compares `limn score` with pycocoevalcap on a file of people's raw captions.

Each image's first caption is scored against its others, so every caption goes through both
tokenisers. It needs pycocoevalcap and java, and fails if a score differs by more than 1e-4.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path

from lib.measure import LIMN, run
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor import meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

TOLERANCE = 1e-4

Captions = dict[str, list[str]]


def read_captions(path: Path) -> Captions:
    captions = defaultdict(list)
    if path.suffix == ".json":
        for entry in json.loads(path.read_text())["annotations"]:
            captions[str(entry["image_id"])].append(entry["caption"])
    else:
        for line in path.read_text().splitlines():
            name, caption = line.split("\t")
            captions[name.rpartition("#")[0]].append(caption)
    return captions


def official_words(captions: Captions) -> Captions:
    wrapped = {name: [{"caption": text} for text in texts] for name, texts in captions.items()}
    return dict(PTBTokenizer().tokenize(wrapped))


def official_scores(
    references: Captions, candidates: Captions, with_meteor: bool
) -> dict[str, float]:
    bleu, _ = Bleu(4).compute_score(references, candidates, verbose=0)
    scores = {f"Bleu_{order}": score for order, score in enumerate(bleu, 1)}
    scorers = {"ROUGE_L": Rouge, "CIDEr": Cider} | (
        {"METEOR": meteor.Meteor} if with_meteor else {}
    )
    for name, scorer in scorers.items():
        scores[name] = scorer().compute_score(references, candidates)[0]
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captions", type=Path, help="COCO's captions_*.json, or a token file")
    parser.add_argument("--limn", type=Path, default=LIMN, help="the program")
    parser.add_argument(
        "--meteor", action="store_true", help="with pycocoevalcap's copy of the jar"
    )
    options = parser.parse_args()
    captions = read_captions(options.captions)
    candidates = {name: texts[:1] for name, texts in captions.items()}
    references = {name: texts[1:] for name, texts in captions.items()}

    with tempfile.TemporaryDirectory() as folder:
        files = {
            "references": references,
            "predictions": [{"image_id": k, "caption": v[0]} for k, v in candidates.items()],
        }
        command = [options.limn, "score", "--per_image"]
        for name, contents in files.items():
            Path(folder, name).write_text(json.dumps(contents))
            command += [f"--{name}", Path(folder, name)]
        if options.meteor:
            command += ["--meteor_jar", Path(meteor.__file__).with_name(meteor.METEOR_JAR)]
        ours = run(command).results[0]

    candidates, references = official_words(candidates), official_words(references)
    different = 0
    for image in ours["per_image"]:
        theirs = candidates[image["image_id"]] + references[image["image_id"]]
        for text, words in zip(theirs, [image["words"], *image["references"]], strict=True):
            if text != " ".join(words):
                different += 1
                print(f"official: {text}\n    limn: {' '.join(words)}")
    print(f"{different} of {sum(map(len, captions.values()))} captions are tokenised differently")

    gaps = []
    for name, score in official_scores(references, candidates, options.meteor).items():
        gaps.append(abs(ours["metrics"][name] - score))
        print(f"{name:<8}{score:.4f}, and limn's differs by {gaps[-1]:.1e}")
    raise SystemExit(int(max(gaps) > TOLERANCE))


if __name__ == "__main__":
    main()
