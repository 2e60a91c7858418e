"""Writes Torch7 and Caffe files in NeuralTalk2's layouts, and runs its model in NumPy."""

import struct

import numpy as np

STAGES = (2, 2, 3, 3, 3)
MEAN_RGB = np.array([123.68, 116.779, 103.939])


def draw_cnn(random, channels=8, positions=1):
    """(weight, bias) for VGG-16's convolutions, fc6 and fc7. The first suits raw pixels."""
    shapes = [(channels, 3, 3, 3)] + [(channels, channels, 3, 3)] * 12
    shapes += [(2 * channels, channels * positions), (2 * channels, 2 * channels)]
    layers = [draw_layer(random, shape) for shape in shapes]
    layers[0] = (layers[0][0] / 64, layers[0][1])
    return layers


def draw_layer(random, shape):
    weight = random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape)
    return weight.astype("f4"), random.normal(0.1, 0.1, shape[0]).astype("f4")


def run_cnn(layers, image):
    """`image` is (3, height, width), with the means taken off."""
    layers = iter(layers)
    for depth in STAGES:
        for _ in range(depth):
            weight, bias = next(layers)
            padded = np.pad(image, ((0, 0), (1, 1), (1, 1)))
            windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
            image = (np.einsum("oiab,iyxab->oyx", weight, windows) + bias[:, None, None]).clip(0)
        channels, side, _ = image.shape
        image = image.reshape(channels, side // 2, 2, side // 2, 2).max((2, 4))
    vector = image.ravel()
    for weight, bias in layers:
        vector = (weight @ vector + bias).clip(0)
    return vector


class Captioner:
    """A random model, with NeuralTalk2's layouts and order of gates."""

    def __init__(self, words, channels=8, positions=1, encoding=6, units=5):
        random = np.random.default_rng(1)
        self.words, self.length = words, 5
        self.cnn = draw_cnn(random, channels, positions)
        self.cnn.append(draw_layer(random, (encoding, 2 * channels)))
        self.embedding = random.normal(size=(len(words) + 1, encoding)).astype("f4")
        self.core = {
            "i2h_1": draw_layer(random, (4 * units, encoding)),
            "h2h_1": draw_layer(random, (4 * units, units)),
            "decoder": draw_layer(random, (len(words) + 1, units)),
        }

    def caption(self, crop):
        """Greedily, with its log-probability. `crop` is RGB, (height, width, 3)."""

        def linear(name, x):
            return self.core[name][0] @ x + self.core[name][1]

        def step(x, hidden, cell):
            *gates, candidate = np.split(linear("i2h_1", x) + linear("h2h_1", hidden), 4)
            enter, keep, leave = (1 / (1 + np.exp(-gate)) for gate in gates)
            cell = keep * cell + enter * np.tanh(candidate)
            return leave * np.tanh(cell), cell

        zeros = np.zeros(self.core["h2h_1"][0].shape[1])
        state = step(run_cnn(self.cnn, (crop - MEAN_RGB).transpose(2, 0, 1)), zeros, zeros)
        word, said, total = len(self.words), [], 0
        for _ in range(self.length):
            state = step(self.embedding[word], *state)
            logits = linear("decoder", state[0])
            word = logits.argmax()
            total += logits[word] - np.log(np.exp(logits).sum())
            if word == len(self.words):
                break
            said.append(self.words[word])
        return " ".join(said), total

    def checkpoint(self, kind="Float", package="nn"):
        """As train.lua saves it: views into two storages, in a graph with cycles and functions."""
        cnn = Storage(kind)
        modules = []
        for weight, bias in self.cnn:
            name = f"{package}.SpatialConvolution" if weight.ndim == 4 else "nn.Linear"
            modules.append(Instance(name, weight=cnn.view(weight), bias=cnn.view(bias)))
            modules.append(Instance(f"{package}.ReLU", inplace=True, output=cnn.view(np.zeros(0))))
        lm = Storage(kind)
        nodes = [Instance("nngraph.Node", data={"annotations": {}, "hook": Function(modules[0])})]
        for name, (weight, bias) in reversed(self.core.items()):
            module = Instance("nn.Linear", weight=lm.view(weight), bias=lm.view(bias))
            data = {"module": module, "annotations": {"name": name}}
            nodes.append(Instance("nngraph.Node", data=data, children=[nodes[-1]]))
        nodes[0].members["children"] = nodes
        language_model = Instance(
            "nn.LanguageModel",
            vocab_size=len(self.words),
            seq_length=self.length,
            num_layers=1,
            core=Instance("nn.gModule", forwardnodes=nodes),
            lookup_table=Instance("nn.LookupTable", weight=lm.view(self.embedding)),
        )
        options = {"input_h5": "data.h5", "input_json": "data.json", "batch_size": 2, "other": 1}
        return {
            "iter": 2500,
            "opt": options,
            "vocab": {str(index): word for index, word in reversed(list(enumerate(self.words, 1)))},
            "protos": {"cnn": Instance("nn.Sequential", modules=modules), "lm": language_model},
        }


class Instance:
    def __init__(self, class_name, **members):
        self.class_name, self.members = class_name, members


class Function:
    def __init__(self, upvalue):
        self.upvalues = [{"name": "module", "value": upvalue}]


class Storage:
    def __init__(self, kind):
        self.kind, self.values = kind, np.zeros(0, "f8" if kind == "Double" else "f4")

    def view(self, array):
        view = View(self, len(self.values), array.shape if array.size else ())
        self.values = np.append(self.values, array.astype(self.values.dtype))
        return view


class View:
    def __init__(self, storage, offset, shape):
        self.storage, self.offset, self.shape = storage, offset, shape


def torch7(root):
    numbers, kept = {}, []

    def text(string):
        return struct.pack("<i", len(string.encode())) + string.encode()

    def instance(name):
        return text("V 1") + text(name)

    def body(value):
        if isinstance(value, Function):
            return text("\x1bLJ os.exit(3)") + write(value.upvalues)
        if isinstance(value, Instance):
            return instance(value.class_name) + write(value.members)
        if isinstance(value, Storage):
            size = struct.pack("<q", len(value.values))
            return instance(f"torch.{value.kind}Storage") + size + value.values.tobytes()
        if isinstance(value, View):
            rank = len(value.shape)
            strides = [int(np.prod(value.shape[axis + 1 :])) for axis in range(rank)]
            sizes = struct.pack(
                f"<i{2 * rank + 1}q", rank, *value.shape, *strides, value.offset + 1
            )
            storage = write(value.storage if rank else None)
            return instance(f"torch.{value.storage.kind}Tensor") + sizes + storage
        pairs = list(enumerate(value, 1) if isinstance(value, list) else value.items())
        return struct.pack("<i", len(pairs)) + b"".join(write(k) + write(v) for k, v in pairs)

    def write(value):
        if value is None:
            return struct.pack("<i", 0)
        if isinstance(value, bool):
            return struct.pack("<ii", 5, value)
        if isinstance(value, int | float):
            return struct.pack("<id", 1, value)
        if isinstance(value, str):
            return struct.pack("<i", 2) + text(value)
        kind = 3 if isinstance(value, list | dict) else 8 if isinstance(value, Function) else 4
        is_new = id(value) not in numbers
        kept.append(value)
        head = struct.pack("<ii", kind, numbers.setdefault(id(value), len(numbers) + 1))
        return head + body(value) if is_new else head

    return write(root)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def caffemodel(layers, version):
    """With a layer of no weights after each, in layer format 0, 1 or 2."""

    def blob(array):
        if version == 2:
            shape = field(7, field(1, b"".join(map(varint, array.shape))))
        else:
            sizes = (1,) * (4 - array.ndim) + array.shape
            shape = b"".join(field(number, size) for number, size in enumerate(sizes, 1))
        return shape + field(5, array.tobytes())

    def layer(name, arrays):
        name_field, blob_field = ((1, 50), (4, 6), (1, 7))[version]
        message = field(name_field, name) + b"".join(field(blob_field, blob(a)) for a in arrays)
        return field(100 if version == 2 else 2, field(1, message) if version == 0 else message)

    parts = (layer(b"layer", arrays) + layer(b"relu", ()) for arrays in layers)
    return field(1, b"VGG_ILSVRC_16_layers") + b"".join(parts)
