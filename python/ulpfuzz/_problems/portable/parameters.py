"""Gives a solution its problem's parameters, where one seed does not."""

import torch

from .results import paired_parameters, parameters_of

# Casting a parameter to 16 bits changes its skewness by about this share.
_TOLERANCE = 0.02


def _skewness(parameter: torch.Tensor) -> torch.Tensor:
    """Its size, which no reordering, scale or offset changes. NaN for a constant."""
    centred = parameter.detach().double() - parameter.detach().double().mean()
    return (centred.pow(3).mean() / centred.square().mean() ** 1.5).abs().cpu()


def _has_same_draws(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    if torch.equal(ours.cpu(), theirs.cpu()):
        return True
    noise = _TOLERANCE / max(ours.numel(), 1) ** 0.5
    return bool(torch.isclose(_skewness(ours), _skewness(theirs), _TOLERANCE, noise, equal_nan=True))


def load_parameters(solution: torch.nn.Module, model: torch.nn.Module) -> None:
    """Copies them if the solution drew others. One that transposed or scaled the model's keeps its own."""
    ours, theirs = paired_parameters(solution, model), parameters_of(model)
    if len(parameters_of(solution)) != len(theirs) or any(
        name not in ours or ours[name].shape != each.shape for name, each in theirs.items()
    ):
        return
    if not all(_has_same_draws(ours[name], each) for name, each in theirs.items()):
        for name, each in theirs.items():
            ours[name].data.copy_(each)
