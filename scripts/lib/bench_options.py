"""The flags and recipes of `limn bench`, as far as they change what a training step costs."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

RECIPES = Path(__file__).resolve().parents[2] / "data/recipes"

OTHER_ENCODERS = ("vgg16", "vgg19", "vit-base", "siglip-base", "dinov2-small")
RESNET_BLOCKS = {
    "resnet18": (2, 2, 2, 2),
    "resnet34": (3, 4, 6, 3),
    "resnet50": (3, 4, 6, 3),
    "resnet101": (3, 4, 23, 3),
    "resnet152": (3, 8, 36, 3),
}
# The random encoder and the width that stand for a name, as in src/bench/random_twins.cpp.
TWINS = {
    "random": ("vgg16", 1),
    "timm/vgg16.tv_in1k": ("vgg16", 1),
    "timm/resnet18.a1_in1k": ("resnet18", 1),
    "timm/resnet50.a1_in1k": ("resnet50", 1),
    "microsoft/resnet-50": ("resnet50", 1),
    "google/vit-base-patch16-224": ("vit-base", 1),
    "google/siglip-base-patch16-224": ("siglip-base", 1),
    "facebook/dinov2-small": ("dinov2-small", 1),
    "facebook/dinov2-base": ("dinov2-small", 2),
} | {f"random:{name}": (name, 1) for name in (*OTHER_ENCODERS, *RESNET_BLOCKS)}

DEFAULTS: dict[str, int | float] = {
    "seconds": 5.0,
    "vocab_size": 9567,
    "cnn_width": 1.0,
    "crop_size": 224,
    "rnn_size": 512,
    "input_encoding_size": 512,
    "num_layers": 0,
    "grid_size": 7,
    "num_heads": 8,
    "feedforward_size": 0,
    "max_positions": 0,
    "drop_prob_lm": 0.5,
    "embedding_dropout": 0.0,
    "cnn_dropout": 0.5,
    "transformer_dropout": 0.1,
    "batch_size": 16,
    "seq_per_img": 5,
    "label_smoothing": 0.0,
    "grad_clip_norm": 0.0,
    "weight_decay": 0.0,
    "cnn_weight_decay": 0.0,
}
CHOICES = {
    "cnn_model": tuple(TWINS),
    "decoder": ("lstm", "attention", "transformer"),
    "optim": ("adam", "adamw"),
    "cnn_optim": ("adam", "adamw"),
}


def flatten(table: dict[str, Any]) -> dict[str, Any]:
    """As in limn, tables only group the keys."""
    entries: dict[str, Any] = {}
    for key, value in table.items():
        entries |= flatten(value) if isinstance(value, dict) else {key.replace("-", "_"): value}
    return entries


def read_recipe(name: str) -> dict[str, Any]:
    # Python 3.10 lacks it, and can still run without --config.
    import tomllib

    file = Path(name) if Path(name).exists() else RECIPES / f"{name.removesuffix('.toml')}.toml"
    return flatten(tomllib.loads(file.read_text()))


def parse_with_model_flags(
    parser: argparse.ArgumentParser, arguments: Sequence[str] | None = None
) -> argparse.Namespace:
    """`encoder` in the result names the architecture, and `cnn_width` is its whole width."""
    parser.add_argument("--config", help="a recipe's name or file; the command line wins over it")
    for name, default in DEFAULTS.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    for name, choices in CHOICES.items():
        parser.add_argument(f"--{name}", choices=choices, default=choices[0])
    parser.add_argument("--freeze_projection", type=int, nargs="?", const=1, default=0)

    if config := parser.parse_args(arguments).config:
        try:
            recipe = read_recipe(config)
        except (OSError, ValueError, ImportError) as error:
            parser.error(f"--config {config}: {error}")
        if Path(recipe.get("start_from", "")).is_file():
            parser.error(f"{recipe['start_from']} cannot be read here; give its sizes as flags")
        known = {*DEFAULTS, *CHOICES, "freeze_projection"}
        parser.set_defaults(**{name: recipe[name] for name in known & recipe.keys()})
    options = parser.parse_args(arguments)
    # argparse does not hold a default to the choices.
    for name, choices in CHOICES.items():
        if getattr(options, name) not in choices:
            parser.error(f"--{name} takes {', '.join(choices)}, not {getattr(options, name)}")
    options.encoder, width = TWINS[options.cnn_model]
    options.cnn_width *= width
    return options
