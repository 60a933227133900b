"""Training steps for the tests of `ulpfuzz.watch`, on either device."""

import contextlib
import copy

import torch
from torch import nn
from torch.nn import functional


def train(model, x, loss_of, around=contextlib.nullcontext, autocast=None, steps=1):
    """On a copy. Returns all that a watch must leave alone: losses, state, and the next random numbers."""
    model = copy.deepcopy(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    torch.manual_seed(1)
    losses = []
    with around():
        for _ in range(steps):
            optimizer.zero_grad()
            with torch.autocast(x.device.type, autocast, enabled=autocast is not None):
                loss = loss_of(model(x))
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    return [*losses, *model.state_dict().values(), torch.rand(4, device=x.device)]


def mean_square(y):
    return y.float().square().mean()


def report_d_network(channels, padding=1):
    return nn.Sequential(
        nn.Conv2d(channels, channels, 3, padding=padding),
        nn.BatchNorm2d(channels),
        nn.Conv2d(channels, channels, 3, padding=padding),
    )


def transformer_layer(width):
    return nn.TransformerEncoderLayer(width, 2, 2 * width, dropout=0, activation="gelu", batch_first=True)


def failed_checks(watch):
    return [(op, why) for op, reasons in watch.skipped.items() for why in reasons if "check failed" in why]


class RmsNorm(nn.Module):
    """As language models write it, in f32 and out of small ops."""

    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x):
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


class LlamaLayer(nn.Module):
    def __init__(self, width, heads, is_fused):
        super().__init__()
        self.heads, self.is_fused = heads, is_fused
        self.norms = nn.ModuleList([RmsNorm(width), RmsNorm(width)])
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.gate_and_up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(2 * width, width, bias=False)

    def attend(self, query, key, value):
        if self.is_fused:
            return functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        scores = query @ key.mT * query.shape[-1] ** -0.5
        return (scores + scores.new_full(scores.shape[2:], -1e4).triu(1)).softmax(-1) @ value

    def forward(self, x, cos, sin):
        def turned(part):
            first, second = part.chunk(2, -1)
            return part * cos + torch.cat((-second, first), -1) * sin

        query, key, value = (
            self.qkv(self.norms[0](x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        x = x + self.mix(self.attend(turned(query), turned(key), value).transpose(1, 2).flatten(2))
        gate, up = self.gate_and_up(self.norms[1](x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)


class Llama(nn.Module):
    """One layer has fused attention, and the other has products and a softmax."""

    def __init__(self, words=50, width=32, heads=4):
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        self.layers = nn.ModuleList(LlamaLayer(width, heads, is_fused) for is_fused in (True, False))
        self.norm = RmsNorm(width)
        self.head = nn.Linear(width, words, bias=False)
        self.register_buffer("frequencies", torch.logspace(0, -4, width // heads // 2))

    def forward(self, tokens):
        positions = torch.arange(tokens.shape[1], device=tokens.device, dtype=self.frequencies.dtype)
        angles = torch.bmm(self.frequencies[None, :, None], positions[None, None]).mT.repeat(1, 1, 2)
        x, cos, sin = self.embedding(tokens), angles.cos(), angles.sin()
        for layer in self.layers:
            x = layer(x, cos, sin)
        return self.head(self.norm(x))


class ResidualBlock(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.body = nn.Sequential(
            *normalized_convolution(before, after, 3, stride),
            nn.ReLU(inplace=True),
            *normalized_convolution(after, after, 3, 1),
        )
        self.shortcut = nn.Sequential(*normalized_convolution(before, after, 1, stride) if stride > 1 else ())

    def forward(self, x):
        return (self.body(x) + self.shortcut(x)).relu_()


def normalized_convolution(before, after, window, stride):
    return nn.Conv2d(before, after, window, stride, window // 2, bias=False), nn.BatchNorm2d(after)


def llama_step(device="cpu"):
    tokens = torch.randint(50, (2, 7), device=device)
    labels = tokens[:, 1:].flatten()
    return Llama().to(device), tokens, lambda y: functional.cross_entropy(y[:, :-1].flatten(0, 1), labels)


def channels_last_resnet_step(device="cpu", width=8, classes=16):
    model = nn.Sequential(
        *normalized_convolution(3, width, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        ResidualBlock(width, width, 1),
        ResidualBlock(width, 2 * width, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(2 * width, classes),
    ).to(device, memory_format=torch.channels_last)
    images = torch.randn(4, 3, 32, 24, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(classes, (4,), device=device)
    return model, images, lambda y: functional.cross_entropy(y, labels)
