"""limn's random encoders in PyTorch, for timing.

Each gives a vector [images, features] and a grid [images, channels, side, side].
"""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from lib.bench_options import RESNET_BLOCKS

Features = tuple[Tensor, Tensor]

VGG_DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
VIT_LAYERS = 12
HEAD_WIDTH = 64


def scaled(size: int, width: float) -> int:
    return 8 * max(1, math.floor(size * width / 8 + 0.5))


class Encoder(nn.Module):
    vector_size: int
    grid_channels: int
    grid_side: int


class Vgg(Encoder):
    """Through fc7's ReLU."""

    def __init__(
        self, name: str, width: float, crop_size: int, dropout: float, pool: Callable[[], nn.Module]
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = 3
        for full, depth in zip((64, 128, 256, 512, 512), VGG_DEPTHS[name], strict=True):
            for _ in range(depth):
                layers += [nn.Conv2d(channels, scaled(full, width), 3, padding=1), nn.ReLU(True)]
                channels = scaled(full, width)
            layers.append(pool())
        self.features = nn.Sequential(*layers)
        self.vector_size = fc = scaled(4096, width)
        self.grid_channels, self.grid_side = channels, crop_size // 32
        layers = [nn.Flatten(), nn.Linear(channels * self.grid_side**2, fc), nn.ReLU(True)]
        layers += [nn.Dropout(dropout), nn.Linear(fc, fc), nn.ReLU(True)]
        self.classifier = nn.Sequential(*layers)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, images: Tensor) -> Features:
        grid = self.features(images)
        return self.classifier(grid), grid


def normalized_convolution(inputs: int, outputs: int, window: int, stride: int) -> nn.Module:
    """As in limn, the statistics never change."""
    convolution = nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs).eval())


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, channels: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * channels if bottleneck else channels
        units = [(inputs, channels, 3, stride), (channels, channels, 3, 1)]
        if bottleneck:
            units = [(inputs, channels, 1, 1), (channels, channels, 3, stride)]
            units.append((channels, self.outputs, 1, 1))
        layers = [(normalized_convolution(*unit), nn.ReLU(True)) for unit in units]
        self.branch = nn.Sequential(*itertools.chain(*layers))[:-1]
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1 or inputs != self.outputs:
            self.shortcut = normalized_convolution(inputs, self.outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.branch(x) + self.shortcut(x))


class ResNet(Encoder):
    def __init__(self, name: str, width: float, crop_size: int) -> None:
        super().__init__()
        channels = scaled(64, width)
        layers = [normalized_convolution(3, channels, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
        bottleneck = name not in ("resnet18", "resnet34")
        for stage, blocks in enumerate(RESNET_BLOCKS[name]):
            for index in range(blocks):
                stride = 2 if stage > 0 and index == 0 else 1
                block = ResidualBlock(channels, scaled(64 << stage, width), stride, bottleneck)
                layers.append(block)
                channels = block.outputs
        self.layers = nn.Sequential(*layers)
        self.vector_size = self.grid_channels = channels
        self.grid_side = math.ceil(crop_size / 32)

    def forward(self, images: Tensor) -> Features:
        grid = self.layers(images)
        return grid.mean((2, 3)), grid


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool = False) -> Tensor:
    """PyTorch's fused attention, on [batch, rows, width]."""
    parts = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    mixed = nn.functional.scaled_dot_product_attention(*parts, is_causal=causal)
    return mixed.transpose(1, 2).flatten(2)


def feedforward(width: int, gelu: str) -> nn.Module:
    expand, contract = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
    return nn.Sequential(nn.LayerNorm(width), expand, nn.GELU(gelu), contract)


def in_whole_heads(width: int) -> int:
    return HEAD_WIDTH * math.ceil(width / HEAD_WIDTH) if width > HEAD_WIDTH else width


class VitLayer(nn.Module):
    def __init__(self, width: int, layer_scale: bool = False, gelu: str = "none") -> None:
        super().__init__()
        self.heads = max(1, width // HEAD_WIDTH)
        self.inputs = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.output = nn.Linear(width, width)
        self.feedforward = feedforward(width, gelu)
        self.gains = nn.Parameter(torch.ones(2, width)) if layer_scale else None

    def join(self, x: Tensor, branch: Tensor, index: int) -> Tensor:
        return x + branch if self.gains is None else torch.addcmul(x, branch, self.gains[index])

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.inputs(x).chunk(3, 2)
        x = self.join(x, self.output(attend(query, key, value, self.heads)), 0)
        return self.join(x, self.feedforward(x), 1)


class Vit(Encoder):
    """A ViT, or with a gain on each branch DINOv2."""

    def __init__(self, name: str, scale: float, crop_size: int) -> None:
        super().__init__()
        dino = name == "dinov2-small"
        patch, width = (14, scaled(384, scale)) if dino else (16, scaled(768, scale))
        self.vector_size = self.grid_channels = width = in_whole_heads(width)
        self.grid_side = crop_size // patch
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1 + self.grid_side**2, width))
        layers = (VitLayer(width, dino) for _ in range(VIT_LAYERS))
        self.layers = nn.Sequential(*layers, nn.LayerNorm(width))

    def forward(self, images: Tensor) -> Features:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = self.layers(torch.cat([self.token.expand(len(x), 1, -1), x], 1) + self.positions)
        return x[:, 0], x[:, 1:].transpose(1, 2).unflatten(2, (self.grid_side, self.grid_side))


class Siglip(Encoder):
    """It has no class token: a learnt probe attends to the patches to make the vector."""

    def __init__(self, scale: float, crop_size: int) -> None:
        super().__init__()
        self.vector_size = self.grid_channels = width = in_whole_heads(scaled(768, scale))
        self.grid_side = crop_size // 16
        self.patches = nn.Conv2d(3, width, 16, 16)
        self.positions = nn.Parameter(0.02 * torch.randn(self.grid_side**2, width))
        layers = (VitLayer(width, gelu="tanh") for _ in range(VIT_LAYERS))
        self.layers = nn.Sequential(*layers, nn.LayerNorm(width))
        self.probe = nn.Parameter(torch.zeros(1, 1, width))
        self.pool = nn.MultiheadAttention(width, max(1, width // HEAD_WIDTH), batch_first=True)
        self.feedforward = feedforward(width, "tanh")

    def forward(self, images: Tensor) -> Features:
        x = self.layers(self.patches(images).flatten(2).transpose(1, 2) + self.positions)
        pooled = self.pool(self.probe.expand(len(x), 1, -1), x, x, need_weights=False)[0][:, 0]
        grid = x.transpose(1, 2).unflatten(2, (self.grid_side, self.grid_side))
        return pooled + self.feedforward(pooled), grid


def make_encoder(
    name: str, width: float, crop_size: int, dropout: float, vgg_pool: Callable[[], nn.Module]
) -> Encoder:
    if name in VGG_DEPTHS:
        return Vgg(name, width, crop_size, dropout, vgg_pool)
    if name == "siglip-base":
        return Siglip(width, crop_size)
    return (ResNet if name in RESNET_BLOCKS else Vit)(name, width, crop_size)
