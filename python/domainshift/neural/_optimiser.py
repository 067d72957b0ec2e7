"""Adam, as torch has it and with one step size a unit."""

from collections.abc import Callable

import torch
from torch import Tensor

_MOMENTUM = 0.8
_MEMORY = 0.99


def falling_adam(*groups: tuple[list[Tensor], float]) -> Callable[[Tensor, float], None]:
    """A function that descends a loss, given the share of training done.

    Each group is some parameters and their first rate, which falls linearly to zero.
    """
    # In torch 2.4, Apple's devices have no fused step.
    fused = all(tensor.device.type in ("cpu", "cuda") for group, _ in groups for tensor in group)
    adam = torch.optim.Adam(
        [{"params": group} for group, _ in groups], betas=(_MOMENTUM, _MEMORY), fused=fused
    )

    def descend(loss: Tensor, done: float) -> None:
        loss.backward()  # type: ignore[no-untyped-call]
        for settings, (_, rate) in zip(adam.param_groups, groups, strict=True):
            settings["lr"] = rate * (1 - done)
        adam.step()
        adam.zero_grad()

    return descend


class UnitAdam:
    """Moves each column of a matrix along its averaged gradient, by about `rate` in length.

    Unlike Adam's, these steps do not depend on the basis of the inputs, and stay in their span.
    """

    def __init__(self, weights: Tensor) -> None:
        self._weights = weights
        self._direction = torch.zeros_like(weights)
        self._square = weights.new_zeros(weights.shape[1])
        self._n_steps = 0

    @torch.no_grad()
    def step(self, rate: float, decay: float) -> None:
        """Shrink the weights by the share `decay`, step, and clear the gradient."""
        gradient, self._weights.grad = self._weights.grad, None
        assert gradient is not None
        self._n_steps += 1
        self._direction.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(gradient.square_().sum(0), 1 - _MEMORY)
        length = (self._square / (1 - _MEMORY**self._n_steps)).sqrt() + 1e-8
        steps = rate / (1 - _MOMENTUM**self._n_steps) / length
        self._weights.mul_(1 - decay).addcmul_(self._direction, steps, value=-1)
