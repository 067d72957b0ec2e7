"""Where tensors live, and how they come from and return to NumPy."""

import functools
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from domainshift._inputs.types import Array

Device: TypeAlias = str | torch.device


class Backend(NamedTuple):
    """A device, and the float type of the rows."""

    device: torch.device
    dtype: torch.dtype

    def floats(self, values: Any) -> Tensor:
        """The values on the device. On the CPU, the tensor may share their memory."""
        return torch.from_numpy(np.require(values, requirements=["C", "W"])).to(
            self.device, self.dtype
        )

    def integers(self, values: Array) -> Tensor:
        return torch.from_numpy(np.array(values, np.int64)).to(self.device)

    def parameter(self, values: Any) -> Tensor:
        return self.floats(np.array(values)).requires_grad_()

    @contextmanager
    def training(self, rng: np.random.Generator) -> Iterator[None]:
        """Turn gradients on and seed torch, for a while: the caller's settings come back after."""
        _protect_forks()
        devices = [] if self.device.type == "cpu" else [self.device]
        seed = int(rng.integers(2**63))
        with (
            torch.random.fork_rng(devices, device_type=self.device.type),
            torch.inference_mode(False),
            torch.enable_grad(),
            self._own_precision(),
        ):
            # Not torch.manual_seed, which also seeds the devices that will not be restored.
            torch.default_generator.manual_seed(seed)
            for device in devices:
                state = torch.Generator(device).manual_seed(seed).get_state()
                torch.get_device_module(device).set_rng_state(state, device)
            yield

    @contextmanager
    def predicting(self) -> Iterator[None]:
        with torch.no_grad(), self._own_precision():
            yield

    def _own_precision(self) -> AbstractContextManager[Any]:
        """Within a caller's autocast, every step would see the cached cast of the first weights."""
        if not torch.amp.autocast_mode.is_autocast_available(self.device.type):
            return nullcontext()
        return torch.autocast(self.device.type, enabled=False)


@functools.cache
def _protect_forks() -> None:
    """Once torch has started its threads, a forked child hangs unless it keeps to one."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=functools.partial(torch.set_num_threads, 1))


def check_device(device: Device, dtype: np.dtype[Any]) -> Backend:
    """The backend for rows of this type, if the device exists and can hold them."""
    try:
        probe = torch.from_numpy(np.zeros(1, dtype)).to(torch.device(device))
        probe.cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(
            f'device must be a torch device that can hold {dtype}, such as "cpu" or "cuda"; got '
            f"{device!r} ({error!s:.120})."
        ) from error
    return Backend(probe.device, probe.dtype)


def to_array(tensor: Tensor) -> Array:
    return np.array(tensor.detach().cpu().numpy(), order="C")
