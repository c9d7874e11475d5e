"""`torch.cuda.FloatTensor` and its kin, which older scripts use in place of a device."""

from typing import Any

import torch

from farshore.torch import _extension

_NAMES = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")


class _TensorType(type):
    on_cpu: Any
    dtype: torch.dtype

    def __call__(cls, *arguments: Any, device: Any = None) -> Any:
        if arguments and torch.is_tensor(arguments[0]):
            return arguments[0].cuda(device).to(cls.dtype)
        return cls.on_cpu(*arguments).cuda(device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return torch.is_tensor(instance) and instance.is_cuda and instance.dtype == cls.dtype


def redirect() -> None:
    # By each way to name it.
    types: dict[Any, _TensorType] = {}
    for name in (f"{each}Tensor" for each in _NAMES):
        on_cpu = getattr(torch, name)
        fields = {"on_cpu": on_cpu, "dtype": on_cpu.dtype, "__module__": "torch.cuda"}
        setattr(torch.cuda, name, made := _TensorType(name, (), fields))
        types[made] = types[f"torch.cuda.{name}"] = made

    tensor: Any = torch.Tensor
    convert, set_default = tensor.type, torch.set_default_tensor_type

    def tensor_type(self: torch.Tensor, dtype: Any = None, *rest: Any, **options: Any) -> Any:
        if dtype is None:
            return convert(self).replace(_extension.NAME, "cuda")
        if dtype in types:
            return (self if self.is_cuda else self.cuda()).to(types[dtype].dtype)
        return convert(self, dtype, *rest, **options)

    def set_default_tensor_type(kind: Any) -> None:
        torch.set_default_device(_extension.NAME if kind in types else None)
        set_default(types[kind].on_cpu if kind in types else kind)

    tensor.type = tensor_type
    vars(torch)["set_default_tensor_type"] = set_default_tensor_type
