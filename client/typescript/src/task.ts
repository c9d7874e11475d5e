// Describes work that a cluster runs by itself, as a part of a job.
import { Blob } from "./blob";
import { lengthIn } from "./casting";
import {
  dtypeNamed,
  dtypeOf,
  elementCount,
  elementSize,
  encodeTensor,
  type NumericDtype,
  type TypedArray,
} from "./dtypes";
import { ArgumentError } from "./errors";
import type { Content } from "./gen/farshore/v1/ops";
import * as proto from "./gen/farshore/v1/task";
import { describeLaunch, type Launch, declaredDtype, type TimeOptions, timingOf } from "./launch";
import { type Init, toDuration } from "./messages";
import { DEVICE_OPTIONS, type DeviceOptions, refuseUnknown, selectorOf } from "./options";
import { type CompileOptions, describeProgram, type Source } from "./source";

/** The format of the JSON in TaskOutput.note, which `farshore jobs fetch` reads too. */
export const NOTE_FORMAT = 1;
// Data up to this size goes inline, since a digest would take about as much room.
const MAX_INLINE_BYTES = 128;

export interface TaskOptions extends DeviceOptions {
  name?: string;
  /** Seconds for each step. */
  timeout?: number;
  /** The task gets a process of its own, as any task that compares or times does. */
  isolated?: boolean;
}

export class TaskProgram {
  /** @internal */
  constructor(
    readonly task: Task,
    readonly number: number,
  ) {}
}

export class TaskBuffer {
  /** @internal */
  constructor(
    readonly task: Task,
    readonly number: number,
    readonly dtype: NumericDtype,
    readonly length: number,
    /** @internal False for a view, which fits any dtype. */ readonly typed = true,
  ) {}

  /** As DeviceBuffer.view. */
  view(dtype: NumericDtype): TaskBuffer {
    const length = lengthIn(this.length * elementSize(this.dtype), dtype);
    return new TaskBuffer(this.task, this.number, dtype, length, false);
  }
}

/** A buffer as its task leaves it. Later tasks of the job can take it. */
export class TaskOutput {
  /** @internal */
  constructor(
    readonly buffer: TaskBuffer,
    readonly index: number,
  ) {}
}

/** Collects programs, buffers and steps, for Client.submit. Nothing runs now. */
export class Task {
  /** @internal The blobs that the task needs. */
  readonly blobs: Blob[] = [];
  readonly #task: proto.Task;
  /** References to other tasks' outputs, which `describe` completes with task indices. */
  readonly #links: [proto.OutputOfTask, Task][] = [];

  constructor(options: TaskOptions = {}) {
    refuseUnknown(options, ["name", "timeout", "isolated", ...DEVICE_OPTIONS]);
    const { name, isolated, timeout } = options;
    const device = selectorOf(options);
    this.#task = proto.Task.create({ name, isolated, device, timeout: toDuration(timeout) });
  }

  /** Of several sources, a device takes the first in a language that it has. */
  compile(source: Source | Source[], options: CompileOptions = {}): TaskProgram {
    const sources = (Array.isArray(source) ? source : [source]).map((each) =>
      describeProgram(each, options, this.#task.device?.api, (bytes) => this.#contentOf(bytes)),
    );
    return new TaskProgram(this, this.#task.programs.push(proto.TaskProgram.create({ sources })));
  }

  zeros(length: number, dtype: NumericDtype): TaskBuffer {
    return this.#addBuffer(dtype, length);
  }

  /** Starts with a copy of `values`, or with an earlier task's output. */
  buffer(values: TypedArray | TaskOutput): TaskBuffer {
    const { dtype, length } =
      values instanceof TaskOutput
        ? values.buffer
        : { dtype: dtypeOf(values), length: values.length };
    return this.#addBuffer(dtype, length, this.#dataOf(values, dtype, length));
  }

  launch(program: TaskProgram, launch: Launch<TaskBuffer>): void {
    this.#addStep({ run: this.#describe(program, launch) });
  }

  /** Adds to the result's `timings`. Other sessions on the device pause meanwhile. */
  time(program: TaskProgram, launch: Launch<TaskBuffer>, options: TimeOptions = {}): void {
    this.#addStep({ time: { launch: this.#describe(program, launch), ...timingOf(options, 20) } });
  }

  /** Fails the task unless the two are close. The reference never reaches its device. */
  compare(
    buffer: TaskBuffer,
    reference: TypedArray | TaskOutput,
    tolerance: { absolute?: number; relative?: number } = {},
  ) {
    refuseUnknown(tolerance, ["absolute", "relative"]);
    const { absolute = 0, relative = 0 } = tolerance;
    const compare = {
      buffer: this.#own(buffer),
      dtype: dtypeNamed(buffer.dtype),
      reference: this.#dataOf(reference, buffer.dtype, buffer.length),
      absolute,
      relative,
    };
    this.#task.steps.push({ compare, label: "" });
  }

  /** Keeps a buffer after the last step. `farshore jobs fetch` makes its path from `name`. */
  output(buffer: TaskBuffer, name = ""): TaskOutput {
    const note = JSON.stringify({
      format: NOTE_FORMAT,
      dtype: buffer.dtype,
      shape: [buffer.length],
    });
    return new TaskOutput(
      buffer,
      this.#task.outputs.push({ buffer: this.#own(buffer), name, note }) - 1,
    );
  }

  /** @internal `indices` has the job's tasks before this one. */
  describe(indices: ReadonlyMap<Task, number>): proto.Task {
    for (const [link, task] of this.#links) {
      const index = indices.get(task);
      if (index === undefined) {
        throw new ArgumentError(
          `task ${indices.size} takes an output of a task that is not before it`,
        );
      }
      link.task = index;
    }
    return this.#task;
  }

  #own(part: TaskBuffer | TaskProgram): number {
    if (part.task !== this)
      throw new ArgumentError("the buffer or program belongs to another task");
    return part.number;
  }

  #addBuffer(dtype: NumericDtype, length: number, data?: proto.TaskData): TaskBuffer {
    const size = elementCount([length]) * elementSize(dtype);
    return new TaskBuffer(this, this.#task.buffers.push({ size, data, label: "" }), dtype, length);
  }

  #addStep(step: Init<proto.TaskStep>): void {
    this.#task.steps.push(proto.TaskStep.create(step));
  }

  #contentOf(bytes: Uint8Array): Content {
    if (bytes.length <= MAX_INLINE_BYTES) return { data: new Uint8Array(bytes) };
    const blob = Blob.from(bytes);
    this.blobs.push(blob);
    return blob.content;
  }

  #dataOf(values: TypedArray | TaskOutput, dtype: NumericDtype, length: number): proto.TaskData {
    if (!(values instanceof TaskOutput)) {
      return { content: this.#contentOf(encodeTensor(dtype, [length], values)), outputs: [] };
    }
    const { buffer } = values;
    if (buffer.dtype !== dtype || buffer.length !== length) {
      throw new ArgumentError(
        `the output is ${buffer.length} of ${buffer.dtype}, not ${length} of ${dtype}`,
      );
    }
    const link = { task: 0, output: values.index };
    this.#links.push([link, buffer.task]);
    return { outputs: [link] };
  }

  #describe(program: TaskProgram, launch: Launch<TaskBuffer>) {
    return describeLaunch(this.#own(program), launch, (arg) =>
      arg instanceof TaskBuffer
        ? { buffer: this.#own(arg), dtype: declaredDtype(arg.dtype, arg.typed) }
        : undefined,
    );
  }
}
