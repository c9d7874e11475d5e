"""The JIT's batches of kernels, as graphs."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast

from tinygrad.device import Buffer, DepsTracker, Device, MultiBuffer
from tinygrad.engine.jit import MultiGraphRunner
from tinygrad.engine.realize import _resolve, get_call_arg_uops
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp, sym_infer

import farshore
from farshore.tinygrad.memory import Memory
from farshore.tinygrad.ordering import TransitiveReduction
from farshore.tinygrad.program import FarshoreProgram, as_scalar

Inputs = tuple[UOp, ...]
Variables = dict[str, int]


@dataclasses.dataclass
class _Step:
    """One launch or copy, on one device."""

    ast: UOp
    args: tuple[UOp, ...]
    # The index of the step's device among those of a sharded tensor.
    shard: int
    fixed_variables: Variables
    # None for a copy.
    program: FarshoreProgram | None

    def buffer(self, index: int, inputs: Inputs) -> Buffer:
        found = _resolve(self.args[index], inputs).buffer
        return (
            found.bufs[self.shard] if isinstance(found, MultiBuffer) else found
        ).ensure_allocated()

    def used(self) -> tuple[int, ...]:
        return self.ast.arg.globals if self.program else (0, 1)

    def run(self, inputs: Inputs, variables: Variables) -> None:
        memory: list[Memory] = [self.buffer(index, inputs)._buf for index in self.used()]
        if not self.program:
            memory[0].bytes.set(memory[1].bytes)
            return
        variables = variables | self.fixed_variables
        grid, block = self.ast.arg.launch_dims(variables)
        self.program(*memory, global_size=grid, local_size=block, vals=self.ast.arg.vals(variables))


class _Segment:
    """Steps of one device that no transfer comes between: one graph on the server."""

    def __init__(self, device: str) -> None:
        self._device: Any = Device[device]
        self.steps: list[_Step] = []
        self._graph: farshore.Graph | None = None
        # For each parameter, a function that computes its value for a run.
        self._sources: dict[str, Callable[[Inputs, Variables], Any]] = {}
        self._names: dict[object, str] = {}

    def run(self, inputs: Inputs, variables: Variables, wait: bool) -> float:
        if not self._graph:
            self._graph = self._record(inputs, variables)
        values = {name: source(inputs, variables) for name, source in self._sources.items()}
        if not self._graph or any(value is None for value in values.values()):
            for step in self.steps:
                step.run(inputs, variables)
        elif wait:
            return self._graph.time(values, warm_up=0, repeats=1, exclusive=False)
        else:
            self._graph.run(values)
        self._device.session.flush()
        return 0

    def _record(self, inputs: Inputs, variables: Variables) -> farshore.Graph | None:
        """None if an input cannot be a parameter."""
        recording, tracker, order = farshore.Recording(), DepsTracker(), TransitiveReduction()

        def parameter(
            key: object, source: Callable[[Inputs, Variables], Any]
        ) -> farshore.Parameter:
            name = self._names.setdefault(key, str(len(self._names)))
            self._sources[name] = source
            return farshore.Parameter(name, source(inputs, variables))

        for number, step in enumerate(self.steps):
            buffers = [step.buffer(index, inputs) for index in step.used()]
            replaced = {
                place: parameter(
                    (step.args[index], step.shard, not step.program), self._input(step, index)
                )
                for place, index in enumerate(step.used())
                if _resolve(step.args[index], inputs) is not step.args[index]
            }
            if any(each.value is None for each in replaced.values()):
                return None
            outs = step.ast.arg.outs if step.program else (0,)
            written = [place for place, index in enumerate(step.used()) if index in outs]
            # Only CUDA runs steps concurrently. There, `number` is also the recorded step's number.
            after = None
            if self._device.cuda:
                after = order.add_step(tracker.access_resources(buffers, written, number))
            memory: list[Memory] = [buffer._buf for buffer in buffers]
            if step.program:
                _record_launch(recording, step, step.program, memory, replaced, parameter, after)
            else:
                recording.copy(
                    replaced.get(0, memory[0].bytes), replaced.get(1, memory[1].bytes), after=after
                )
        graph: farshore.Graph = self._device.session.record(recording)
        return graph

    def _input(self, step: _Step, index: int) -> Callable[[Inputs, Variables], Any]:
        device, launched = self._device, step.program is not None

        def array(inputs: Inputs, _: Variables) -> farshore.Array | None:
            memory: Memory = step.buffer(index, inputs)._buf
            if device.cuda or not launched:
                return memory.bytes
            return memory.words if device.binds_directly(memory) else None

        return array


def _record_launch(
    recording: farshore.Recording,
    step: _Step,
    program: FarshoreProgram,
    memory: list[Memory],
    replaced: dict[int, farshore.Parameter],
    parameter: Callable[[object, Callable[[Inputs, Variables], Any]], farshore.Parameter],
    after: list[int] | None,
) -> None:
    def sizes(field: str, dims: tuple[Any, ...]) -> Any:
        if all(isinstance(size, int) for size in dims):
            return dims
        return parameter((field, dims), lambda _, now: [sym_infer(size, now) for size in dims])

    def scalar(name: str, size: int) -> Any:
        if name in step.fixed_variables:
            return as_scalar(step.fixed_variables[name], size)
        return parameter((name, size), lambda _, now: as_scalar(now[name], size))

    info = step.ast.arg
    binding = program.bind(program.dev.session, memory)
    args = [replaced.get(place, arg) for place, arg in enumerate(binding.args)]
    args += map(scalar, [each.expr for each in info.vars], program.scalar_sizes(len(info.vars)))
    for to, source in binding.before:
        recording.copy(to, source)
    grid, block = sizes("grid", info.global_size), sizes("block", program.block(info.local_size))
    recording.launch(program.kernel, grid, block, args, after=after)
    for to, source in binding.after:
        recording.copy(to, source)


class FarshoreGraph(MultiGraphRunner):
    def __init__(self, linear: UOp, input_uops: Inputs = ()) -> None:
        super().__init__(linear, input_uops)
        # A bare step is a transfer between two sessions.
        self._plan: list[_Segment | _Step] = []
        open_segments: dict[str, _Segment] = {}
        sources = iter(self.linear.src)
        for (shard, ast, buffers, fixed), runtime in zip(self.calls, self.runtimes, strict=True):
            if shard == 0:
                args = get_call_arg_uops(next(sources))
            step = _Step(ast, args, shard, fixed, cast(FarshoreProgram | None, runtime))
            device = buffers[0].device
            if ast.op is Ops.COPY and buffers[1].device != device:
                for buffer in buffers:
                    open_segments.pop(buffer.device, None)
                self._plan.append(step)
                continue
            if device not in open_segments:
                open_segments[device] = _Segment(device)
                self._plan.append(open_segments[device])
            open_segments[device].steps.append(step)

    def __call__(self, input_uops: Inputs, var_vals: Variables, wait: bool = False) -> float | None:
        seconds = 0.0
        for part in self._plan:
            if isinstance(part, _Segment):
                seconds += part.run(input_uops, var_vals, wait)
            else:
                part.run(input_uops, var_vals)
        return seconds if wait else None
