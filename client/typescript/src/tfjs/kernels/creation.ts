// Kernels that have no inputs.

import type * as tf from "@tensorflow/tfjs-core";
import { util } from "@tensorflow/tfjs-core";

import type { Composer, Compositions } from "../composer";
import { filled } from "./shapes";

/** `count` numbers from `start` on, `delta` apart. */
export function progression(
  on: Composer,
  start: number,
  delta: number,
  count: number,
  dtype: tf.DataType,
): tf.TensorInfo {
  on.require(Number.isFinite(start + count));
  if (count === 1 || delta === 0) return filled(on, [count], start, dtype);
  // Half a step short of the next number, so that rounding cannot change the count.
  const limit = start + (count - 0.5) * delta;
  on.require(Math.ceil((limit - start) / delta) === count);
  return on.run("Range", [], { start, limit, delta, dtype }, [count], dtype);
}

export const SOURCES: Compositions = {
  LinSpace: (on, _, { start, stop, num }: tf.LinSpaceAttrs) =>
    progression(on, start, (stop - start) / (num - 1), num, "float32"),

  Fill(on, _, { shape, value, dtype }: Omit<tf.FillAttrs, "dtype"> & { dtype?: tf.DataType }) {
    on.require(typeof value !== "string" && dtype !== "complex64");
    return filled(on, shape, Number(value), dtype ?? util.inferDtype(value));
  },

  Range(on, _, { start, stop, step, dtype }: tf.RangeAttrs) {
    // The default step of 1 counts down by itself.
    const delta = stop < start && step === 1 ? -1 : step;
    on.require(dtype === "float32" || [start, stop, step].every(Number.isInteger));
    on.require(delta === step ? (stop - start) / step > 0 : Number.isInteger(stop - start));
    return progression(on, start, delta, Math.ceil((stop - start) / delta), dtype);
  },
};
