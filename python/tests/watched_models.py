"""Training steps for the tests of `ulpfuzz.watch`, on either device."""

import contextlib
import copy

import torch
from torch import nn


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
