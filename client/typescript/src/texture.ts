// Buffers as 2D textures, and their reductions.
import { DeviceBuffer } from "./buffer";
import type { Connection } from "./connection";
import { dtypeNamed } from "./dtypes";
import { ArgumentError } from "./errors";
import type * as proto from "./gen/farshore/v1/texture";
import type { Init } from "./messages";

export interface TextureOptions {
  /** As in WebGPU, such as "rgba8unorm" or "r32float". */
  format: string;
  width: number;
  height: number;
  /** As a kernel's argument, it can be written. */
  writable?: boolean;
  /** As a kernel's argument, it blends texels when it is sampled. */
  linear?: boolean;
}

/** A buffer's bytes as an image, row after row with no gaps. */
export class Texture {
  constructor(
    readonly buffer: DeviceBuffer,
    readonly options: Readonly<TextureOptions>,
  ) {}

  /** @internal */
  describe(connection: Connection): proto.Texture {
    const { format, width, height } = this.options;
    return { buffer: this.buffer.numberIn(connection), offset: 0, format, width, height };
  }
}

/** Counts in bins of equal width: by default from 0 to 1 for floats, or to `bins` for integers. */
export interface Histogram {
  bins: number;
  min?: number;
  max?: number;
}

/** Your own reduction: an expression, or one for each member of its element. */
export interface CustomOperator {
  identity: string | string[];
  /** An expression of `a` and `b`, such as "max(a, b)". It must be associative and commutative. */
  combine: string | string[];
  /** An expression of `value`, `texel`, `x` and `y`. */
  load?: string | string[];
}

export type Operator = "sum" | "min" | "max" | "min_max" | Histogram | CustomOperator;
export type ReducedDtype = "float32" | "uint32" | "int32" | "int64";

/** See Reduce in texture.proto. */
export interface ReductionOptions {
  /** The `value` of a texel. */
  component?: "r" | "g" | "b" | "a";
  /** In place of `component`: an expression of `texel.r` and so on, `x` and `y`. */
  load?: string;
  /** The dtype of `value`. By default, the one that the source loads as. */
  dtype?: ReducedDtype;
  /** Texels for each thread, across and down. */
  block?: [number, number];
  /** Threads in a workgroup, likewise. */
  threads?: [number, number];
  /** Gives an element for each workgroup, row-major. */
  partial?: boolean;
  /** A prefix for the reduction's error messages. */
  label?: string;
}

function loadedDtype(source: Texture | DeviceBuffer): ReducedDtype {
  const kind = source instanceof Texture ? source.options.format : source.dtype;
  if (/float|unorm/.test(kind)) return "float32";
  return /uint|bool/.test(kind) ? "uint32" : "int32";
}

/** Reduces textures or buffers. It compiles once, whatever their sizes. */
export class Reduction {
  constructor(
    readonly operator: Operator,
    readonly options: Readonly<ReductionOptions> = {},
  ) {}

  /** Queues the reduction, and returns `out` or else a new buffer. */
  run(
    source: Texture | DeviceBuffer,
    out?: DeviceBuffer<ReducedDtype>,
  ): DeviceBuffer<ReducedDtype> {
    const { connection } = source instanceof Texture ? source.buffer : source;
    const { operator, members, dtype } = this.#describeOperator(source);
    const length = members * this.#elementsFor(source);
    if (out && (out.length !== length || out.dtype !== dtype)) {
      throw new ArgumentError(
        `the result is ${length} of ${dtype}, and out is ${out.length} of ${out.dtype}`,
      );
    }
    const input: Init<proto.Reduce> =
      source instanceof Texture
        ? { texture: source.describe(connection) }
        : { elements: { buffer: source.number, dtype: dtypeNamed(source.dtype) } };
    out ??= DeviceBuffer.allocate(connection, dtype, length, { uninitialized: true });
    connection.enqueue({
      reduce: {
        ...this.options,
        ...input,
        ...operator,
        dtype: this.options.dtype && dtypeNamed(this.options.dtype),
        destination: out.numberIn(connection),
      },
    });
    return out;
  }

  #describeOperator(source: Texture | DeviceBuffer): {
    operator: Init<proto.Reduce>;
    members: number;
    dtype: ReducedDtype;
  } {
    const { operator } = this;
    const dtype = this.options.dtype ?? loadedDtype(source);
    if (typeof operator === "string") {
      return { operator: { builtin: operator }, members: operator === "min_max" ? 2 : 1, dtype };
    }
    if ("bins" in operator) {
      return { operator: { histogram: operator }, members: operator.bins, dtype: "uint32" };
    }
    const custom = {
      identity: [operator.identity].flat(),
      combine: [operator.combine].flat(),
      load: [operator.load ?? []].flat(),
    };
    return { operator: { custom }, members: custom.identity.length, dtype };
  }

  #elementsFor(source: Texture | DeviceBuffer): number {
    if (!this.options.partial) return 1;
    const image = source instanceof Texture;
    const sides = image ? [source.options.width, source.options.height] : [source.length, 1];
    const { block = image ? [4, 4] : [64, 1], threads = image ? [16, 16] : [256, 1] } =
      this.options;
    const [across, down] = sides.map((side, axis) =>
      Math.ceil(side / Math.max(block[axis] * threads[axis], 1)),
    );
    return across * down;
  }
}
