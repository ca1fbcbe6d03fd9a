"""Selection of the torch device."""

import torch

from topiclens import TopiclensError

SLOW_PARAMETER_COUNT = 5_000_000  # MiniLM has twice as many, and BERT-tiny a tenth


def resolve_device(requested_device: str) -> torch.device:
    """Return `requested_device`, or for "auto" the first available of CUDA, MPS and the CPU."""
    if requested_device == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.zeros(1, device=requested_device).device
    except (RuntimeError, AssertionError) as error:
        raise TopiclensError(
            f"The device {requested_device!r} is not available. Try --device auto."
        ) from error


def is_slow(module: torch.nn.Module) -> bool:
    """Return whether `module` has enough non-embedding CPU parameters to warrant scoring fewer
    texts.
    """
    layers = (layer for layer in module.modules() if not isinstance(layer, torch.nn.Embedding))
    parameters = [parameter for layer in layers for parameter in layer.parameters(recurse=False)]
    return (
        sum(parameter.numel() for parameter in parameters if parameter.is_cpu)
        > SLOW_PARAMETER_COUNT
    )
