"""tinygrad's CUDA and WGSL renderers, for source that a worker compiles."""

import dataclasses
import json
import re
from typing import Any

from tinygrad.codegen.opt import tc
from tinygrad.dtype import AddrSpace, dtypes
from tinygrad.helpers import ALLOW_TF32, Target
from tinygrad.renderer.cstyle import CStyleLanguage, CUDARenderer
from tinygrad.renderer.wgsl import WGSLRenderer
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from farshore.v1 import device_pb2

# WGSL leaves the logarithm of 0 undefined.
_IEEE_LOG2 = "\nfn ieee_log2(x: f32) -> f32 { return select(log2(x), -INFINITY, x == 0); }"


def arch_of(device: device_pb2.Device) -> str:
    """All that a renderer knows of a device, since tinygrad rebuilds it from that."""
    if device.api == device_pb2.API_CUDA:
        return device.architecture
    half = ",shader-f16" if "float16" in device.features else ""
    return f"{device.architecture.replace(':', '-')}{half},bind={device.limits.max_binding_size}"


class FarshoreCUDARenderer(CUDARenderer):
    def __init__(self, target: Target) -> None:
        # CUDARenderer's own constructor would load NVRTC.
        CStyleLanguage.__init__(self, target)
        # The suffix keys BEAM's cache, which must not mix kinds of device.
        self.suffix = target.arch

    @property
    def tensor_cores(self) -> list[tc.TensorCore]:  # type: ignore[override]
        # tinygrad applies ALLOW_TF32 only to devices that it knows by name.
        cores = tc.get_cuda(self.target.arch)
        return [core for core in cores if ALLOW_TF32 or core.dtype_in != dtypes.float]


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a launch has to know of a shader's buffers. It is the source's first line."""

    # For each buffer, whether the shader writes it, and how many bindings it takes.
    written: list[bool]
    parts: list[int]

    @classmethod
    def of(cls, source: str) -> "Layout":
        return cls(**json.loads(source.partition("\n")[0].removeprefix("//")))

    def line(self) -> str:
        return f"// {json.dumps(dataclasses.asdict(self))}\n"


def part_bytes(max_binding_size: int) -> int:
    """How much of a buffer one binding covers: a multiple of every device's alignment."""
    return max_binding_size // 256 * 256


class FarshoreWGSLRenderer(WGSLRenderer):
    """A buffer that is too large for one binding gets more, in group 1."""

    code_for_op = WGSLRenderer.code_for_op | {
        Ops.LOG2: lambda x, dtype: f"{WGSLRenderer.type_map[dtype]}(ieee_log2(f32({x})))"
    }

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.suffix = target.arch
        self._part_bytes = part_bytes(int(target.arch.rpartition("bind=")[2]))

    def render_kernel(
        self,
        function_name: str,
        kernel: list[str],
        bufs: list[tuple[str, tuple[UOp, bool]]],
        uops: list[UOp],
        prefix: Any = None,
    ) -> str:
        source = super().render_kernel(function_name, kernel, bufs, uops, prefix)
        if "ieee_log2(" in source:
            source += _IEEE_LOG2
        layout = Layout([], [])
        for name, (buffer, written) in bufs:
            if buffer.addrspace != AddrSpace.GLOBAL:
                continue
            parts = -(-buffer.max_numel() * buffer.dtype.itemsize // self._part_bytes) or 1
            if parts > 1:
                first_binding = sum(layout.parts) - len(layout.parts)
                source = self._split(source, name, self.buf_map(buffer), parts, first_binding)
            layout.written.append(written)
            layout.parts.append(parts)
        return layout.line() + source

    def _split(self, source: str, name: str, item: str, parts: int, first_binding: int) -> str:
        """Sends each access of a buffer through a function that picks its part."""
        element = rf"\b{name}\[([^\]]*)\]"
        if item == "atomic<u32>":
            source = re.sub(rf"(atomic\w+)\(&{element}", rf"{name}_\1(u32(\2)", source)
            accessors = {
                "atomicLoad(i: u32) -> u32": "return atomicLoad(&{});",
                "atomicAnd(i: u32, value: u32)": "atomicAnd(&{}, value);",
                "atomicAdd(i: u32, value: u32)": "atomicAdd(&{}, value);",
            }
        else:
            source = re.sub(rf"{element} = (.*);", rf"{name}_store(u32(\1), \2);", source)
            source = re.sub(element, rf"{name}_load(u32(\1))", source)
            accessors = {
                f"load(i: u32) -> {item}": "return {};",
                f"store(i: u32, value: {item})": "{} = value;",
            }

        arrays = [name, *(f"{name}_part{index}" for index in range(1, parts))]
        lines = [
            f"@group(1) @binding({binding}) var<storage, read_write> {array}: array<{item}>;"
            for binding, array in enumerate(arrays[1:], first_binding)
        ]
        length = self._part_bytes // (2 if item == "f16" else 4)
        for signature, statement in accessors.items():
            cases = (
                f"case {index or 'default'}: {{ {statement.format(f'{array}[i % {length}]')} }}"
                for index, array in enumerate(arrays)
            )
            lines.append(f"fn {name}_{signature} {{ switch i / {length} {{ {' '.join(cases)} }} }}")
        return "\n".join([source, *lines])
