"""Mends the parts of PyTorch's Python that are wrong or slow on a remote device.

Each patch leaves tensors of other devices as they were.
"""

from farshore.torch._patches import encoder, files, printing, rng


def apply() -> None:
    for module in (encoder, files, printing, rng):
        module.apply()
