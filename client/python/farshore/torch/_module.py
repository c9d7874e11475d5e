"""`torch.farshore`, which is to this device what `torch.cuda` is to CUDA."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from farshore.torch import _choices, _extension, _sessions
from farshore.torch._sessions import DeviceLike, index_of

default_generators: tuple[torch.Generator, ...] = tuple(
    _extension.ops.default_generator(index) for index in range(_extension.MAX_DEVICES)
)
# Without this, torch.utils.checkpoint would recompute with other random numbers.
_initialized = True


def is_available() -> bool:
    """Does not connect: a script that fell back to the CPU would hide a server that is down."""
    return True


def is_initialized() -> bool:
    return bool(_sessions.opened)


def init() -> None:
    _sessions.get(current_device())


def _lazy_init() -> None:
    """PyTorch calls this even to ask for the current stream, which needs no session."""


def _is_in_bad_fork() -> bool:
    return any(remote.queue.route.forked for remote in _sessions.opened.values())


def device_count() -> int:
    return _sessions.count()


def current_device() -> int:
    return index_of(None)


def set_device(device: DeviceLike) -> None:
    _sessions.check_visible(index := index_of(device))
    torch.accelerator.set_device_index(index)


class device:
    """Makes a device the current one, for a `with` block. A negative index changes nothing."""

    def __init__(self, device: DeviceLike) -> None:
        self.idx = index_of(device)

    def __enter__(self) -> None:
        self._before = current_device()
        if self.idx >= 0:
            set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        set_device(self._before)


def synchronize(device: DeviceLike = None) -> None:
    """Waits for all work, and raises the first failure that nothing has reported."""
    torch.accelerator.synchronize(index_of(device))


@dataclasses.dataclass(frozen=True)
class DeviceProperties:
    """For a worker's CPU, `major` and `minor` are 0."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    warp_size: int
    uuid: str


def get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    remote = _sessions.get(index_of(device))
    info = remote.session.device
    major, minor = divmod(int(info.architecture.removeprefix("sm_")) if remote.cuda else 0, 10)
    name = info.name if remote.cuda else f"CPU of {info.worker}"
    limits, processors = info.limits, max(info.limits.multiprocessors, 1)
    return DeviceProperties(
        name, major, minor, info.memory, processors, limits.subgroup_size, info.uuid
    )


def get_device_name(device: DeviceLike = None) -> str:
    return get_device_properties(device).name


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    properties = get_device_properties(device)
    return properties.major, properties.minor


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return including_emulation or get_device_capability()[0] >= 8


def is_tf32_supported() -> bool:
    return get_device_capability()[0] >= 8


def _seed(index: int, seed: int) -> None:
    default_generators[index].manual_seed(int(seed))
    _choices.dropout_states.pop(index, None)


def manual_seed(seed: int) -> None:
    _seed(current_device(), seed)


def manual_seed_all(seed: int) -> None:
    for index in range(_extension.MAX_DEVICES):
        _seed(index, seed)


def seed() -> None:
    manual_seed(default_generators[current_device()].seed())


def seed_all() -> None:
    manual_seed_all(default_generators[0].seed())


def initial_seed() -> int:
    return default_generators[current_device()].initial_seed()


def get_rng_state(device: DeviceLike = None) -> torch.Tensor:
    return default_generators[index_of(device)].get_state()


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = None) -> None:
    default_generators[index_of(device)].set_state(new_state)
    _choices.dropout_states.pop(index_of(device), None)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def memory_stats(device: DeviceLike = None) -> dict[str, Any]:
    return dict(torch.accelerator.memory_stats(index_of(device)))


def memory_allocated(device: DeviceLike = None) -> int:
    return torch.accelerator.memory_allocated(index_of(device))


def max_memory_allocated(device: DeviceLike = None) -> int:
    return torch.accelerator.max_memory_allocated(index_of(device))


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    torch.accelerator.reset_peak_memory_stats(index_of(device))


# A session keeps no cache of its own.
memory_reserved = memory_allocated
max_memory_reserved = max_memory_allocated
reset_max_memory_allocated = reset_peak_memory_stats


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    return torch.accelerator.get_memory_info(index_of(device))


def empty_cache() -> None:
    """The worker gives unused memory back by itself, after an idle second."""


def class_alias(base: type, make: Callable[..., Any]) -> type:
    """A name for `base` with another constructor. PyTorch's C++ does not take subclasses."""

    class Alias(type):
        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, base)

        def __call__(cls, *arguments: Any, **options: Any) -> Any:
            return make(*arguments, **options)

    return Alias(base.__name__, (), {"__module__": __name__})


def _stream(device: DeviceLike = None, priority: int = 0) -> torch.Stream:
    """All streams of a device run as one, in the order of the calls."""
    return torch.Stream(torch.device(_extension.NAME, index_of(device)), priority=priority)


def _event(enable_timing: bool = False, blocking: bool = False) -> torch.Event:
    return torch.Event(_extension.NAME, enable_timing=enable_timing, blocking=blocking)


Stream = class_alias(torch.Stream, _stream)
Event = class_alias(torch.Event, _event)


def current_stream(device: DeviceLike = None) -> torch.Stream:
    return torch.accelerator.current_stream(index_of(device))


def default_stream(device: DeviceLike = None) -> torch.Stream:
    kind = current_stream(device).device_type
    return torch.Stream(stream_id=0, device_index=index_of(device), device_type=kind)


def set_stream(stream: torch.Stream) -> None:
    torch.accelerator.set_stream(stream)


@contextlib.contextmanager
def stream(stream: torch.Stream | None) -> Iterator[None]:
    with contextlib.nullcontext() if stream is None else stream:
        yield


def is_current_stream_capturing() -> bool:
    return False
