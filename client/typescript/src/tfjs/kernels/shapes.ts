// Arithmetic on shapes, and the small compositions that several kernels share.

import { backend_util, util, type DataType, type TensorInfo } from "@tensorflow/tfjs-core";

import type { Composer } from "../composer";

export const sizeOf = util.sizeFromShape;

/** With this, an index that is negative or too large gathers zeros and scatters nothing. */
export const IGNORE_BAD_INDICES = { bad_indices_policy: "IGNORE" };

/** As TensorFlow.js's arrays store `value`. The worker refuses a number that does not fit. */
export function storedAs(dtype: DataType, value: number): number {
  return dtype === "int32" ? value | 0 : value;
}

/** The same data in another shape. It costs nothing until an operation takes it. */
export function reshaped({ dataId, dtype }: TensorInfo, shape: number[]): TensorInfo {
  return { dataId, dtype, shape };
}

/** `values[index]`, which has to exist. */
export function at<T>(values: readonly T[], index: number): T {
  const value = values.at(index);
  if (value === undefined) throw new RangeError(`[${values.join()}] has no entry ${index}`);
  return value;
}

export function sequence<T>(length: number, entry: (index: number) => T): T[] {
  return Array.from({ length }, (_, index) => entry(index));
}

export function replaced(shape: readonly number[], axis: number, ...sizes: number[]): number[] {
  return [...shape.slice(0, axis), ...sizes, ...shape.slice(axis + 1)];
}

/** Counts a negative axis from the end, and throws for one that `shape` lacks. */
export function axisOf(axis: number, shape: number[]): number {
  return at(util.parseAxisParam(axis, shape), 0);
}

export function cast(on: Composer, x: TensorInfo, dtype: DataType): TensorInfo {
  return x.dtype === dtype ? x : on.map("Cast", [x], dtype);
}

/** TensorFlow.js's searches skip NaN and the worker's return it, so NaN is replaced first. */
export function withoutNaN(on: Composer, x: TensorInfo, loser: number): TensorInfo {
  if (x.dtype !== "float32") return x;
  return on.map("SelectV2", [on.map("IsNan", [x], "bool"), loser, x]);
}

export function filled(on: Composer, shape: number[], value: number, dtype: DataType): TensorInfo {
  return on.run("Fill", [], { shape, value: storedAs(dtype, value), dtype }, shape, dtype);
}

export function transposed(on: Composer, x: TensorInfo, perm: number[]): TensorInfo {
  const shape = perm.map((axis) => at(x.shape, axis));
  on.require(new Set(perm).size === x.shape.length);
  const moved = perm.filter((axis) => x.shape[axis] !== 1);
  const keepsOrder = moved.every((axis, i) => i === 0 || at(moved, i - 1) < axis);
  return keepsOrder ? reshaped(x, shape) : on.run("Transpose", [x], { perm }, shape, x.dtype);
}

export function sliced(on: Composer, x: TensorInfo, begin: number[], size: number[]): TensorInfo {
  if (util.arraysEqual(size, x.shape)) return x;
  on.require(x.shape.every((n, i) => at(begin, i) >= 0 && at(begin, i) + at(size, i) <= n));
  return on.run("Slice", [x], { begin, size }, size, x.dtype);
}

/** The slices of `x` along `axis`, with zeros for a position that it lacks. */
export function picked(on: Composer, x: TensorInfo, axis: number, positions: number[]): TensorInfo {
  const indices = on.constant(Int32Array.from(positions), [positions.length]);
  const shape = replaced(x.shape, axis, positions.length);
  return on.run("GatherV2", [x, indices], { axis, ...IGNORE_BAD_INDICES }, shape, x.dtype);
}

export function summed(on: Composer, x: TensorInfo, axis: number[]): TensorInfo {
  if (axis.length === 0) return x;
  const [shape] = backend_util.computeOutAndReduceShapes(x.shape, axis);
  return on.run("Sum", [x], { axis, dtype: x.dtype }, shape, x.dtype);
}

export function added(on: Composer, terms: TensorInfo[]): TensorInfo {
  return terms.reduce((sum, term) => on.map("Add", [sum, term]));
}
