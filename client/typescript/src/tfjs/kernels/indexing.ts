// Kernels whose addresses come from data.

import type * as tf from "@tensorflow/tfjs-core";
import { backend_util, upcastType, util } from "@tensorflow/tfjs-core";

import type { Attrs, Composer, Compositions, Inputs } from "../composer";
import { at, axisOf, cast, filled, IGNORE_BAD_INDICES, reshaped, sizeOf, storedAs } from "./shapes";
import { progression } from "./creation";

/**
 * Leaves coordinates outside `bounds` to the CPU kernel, which throws. Those that only the device
 * has cannot be checked without waiting: they gather zeros and scatter nothing.
 */
function requireInside(on: Composer, coordinates: tf.TensorInfo, bounds: number[]): void {
  on.require(coordinates.dtype === "int32");
  const known = on.known(coordinates) ?? [];
  on.require(known.every((value, i) => value >= 0 && value < at(bounds, i % bounds.length)));
}

/** Runs one of the worker's operations that take indices, by TensorFlow.js's rule for bad ones. */
function indexed(
  on: Composer,
  name: string,
  inputs: tf.TensorInfo[],
  attrs: Attrs,
  shape: number[],
  dtype: tf.DataType,
): tf.TensorInfo {
  return on.run(name, inputs, { ...attrs, ...IGNORE_BAD_INDICES }, shape, dtype);
}

/** A scatter's operands as the worker takes them: one row of coordinates for each slice. */
function rowsOf(on: Composer, indices: tf.TensorInfo, updates: tf.TensorInfo, shape: number[]) {
  const { sliceRank, numUpdates } = backend_util.calculateShapes(updates, indices, shape);
  requireInside(on, indices, shape.slice(0, sliceRank));
  const slices = [numUpdates, ...shape.slice(sliceRank)];
  const repeats = updates.shape.length === 0;
  on.require(repeats || sizeOf(updates.shape) === sizeOf(slices));
  return [
    reshaped(indices, [numUpdates, sliceRank]),
    repeats ? broadcast(on, updates, slices) : reshaped(updates, slices),
  ];
}

function broadcast(on: Composer, x: tf.TensorInfo, shape: number[]): tf.TensorInfo {
  return on.run("BroadcastTo", [x], { shape }, shape, x.dtype);
}

/** Adds each of `x`'s leading slices to the segment that `ids` names, if there is one. */
function segmentSums(on: Composer, x: tf.TensorInfo, ids: tf.TensorInfo, segments: number) {
  const shape = [segments, ...x.shape.slice(ids.shape.length)];
  return indexed(on, "ScatterNd", [reshaped(ids, [...ids.shape, 1]), x], { shape }, shape, x.dtype);
}

/** The bins of a vector, or of each row of a matrix. */
function bincount(
  on: Composer,
  { x, weights }: Inputs<"x" | "weights">,
  { size, binaryOutput = false }: tf.DenseBincountAttrs,
) {
  requireInside(on, x, [Infinity]);
  const weighted = sizeOf(weights.shape) > 0 && !binaryOutput;
  on.require(!weighted || util.arraysEqual(weights.shape, x.shape));
  const terms = weighted ? weights : filled(on, x.shape, 1, weights.dtype);
  let bins: tf.TensorInfo;
  if (x.shape.length === 2) {
    const rows = at(x.shape, 0);
    const starts = reshaped(progression(on, 0, size, rows, "int32"), [rows, 1]);
    const inside = on.map("LogicalAnd", [
      on.map("GreaterEqual", [x, 0]),
      on.map("Less", [x, size]),
    ]);
    const ids = on.map("SelectV2", [inside, on.map("Add", [x, starts]), -1]);
    bins = reshaped(segmentSums(on, terms, ids, rows * size), [rows, size]);
  } else {
    bins = segmentSums(on, terms, x, size);
  }
  return binaryOutput ? on.map("Minimum", [bins, 1]) : bins;
}

export const INDEXING: Compositions = {
  Bincount: (on, { x, weights }: Inputs<"x" | "weights">, attrs: tf.BincountAttrs) =>
    bincount(
      on,
      { x: reshaped(x, [sizeOf(x.shape)]), weights: reshaped(weights, [sizeOf(weights.shape)]) },
      attrs,
    ),
  DenseBincount: bincount,

  GatherNd(on, { params, indices }: Inputs<"params" | "indices">) {
    const [shape] = backend_util.prepareAndValidate(params, indices);
    requireInside(on, indices, params.shape.slice(0, at(indices.shape, -1)));
    return indexed(on, "GatherNd", [params, indices], {}, shape, params.dtype);
  },

  GatherV2(on, { x, indices }: Inputs<"x" | "indices">, attrs: Partial<tf.GatherV2Attrs>) {
    const axis = axisOf(attrs.axis ?? 0, x.shape);
    const batchDims = attrs.batchDims ?? 0;
    requireInside(on, indices, [at(x.shape, axis)]);
    const { segment_util } = backend_util;
    const { outputShape } = segment_util.collectGatherOpShapeInfo(x, indices, axis, batchDims);
    const batch_dims = batchDims < 0 ? batchDims + indices.shape.length : batchDims;
    return indexed(on, "GatherV2", [x, indices], { axis, batch_dims }, outputShape, x.dtype);
  },

  OneHot(on, { indices }: Inputs<"indices">, { depth, onValue, offValue, dtype }: tf.OneHotAttrs) {
    const attrs = {
      depth,
      on_value: storedAs(dtype, onValue),
      off_value: storedAs(dtype, offValue),
      dtype,
    };
    return indexed(
      on,
      "OneHot",
      [cast(on, indices, "int32")],
      attrs,
      [...indices.shape, depth],
      dtype,
    );
  },

  ScatterNd: (on, inputs: Inputs<"indices" | "updates">, { shape }: tf.ScatterNdAttrs) =>
    indexed(
      on,
      "ScatterNd",
      rowsOf(on, inputs.indices, inputs.updates, shape),
      { shape },
      shape,
      inputs.updates.dtype,
    ),

  SparseToDense(
    on,
    inputs: Inputs<"sparseIndices" | "sparseValues" | "defaultValue">,
    { outputShape: shape }: tf.SparseToDenseAttrs,
  ) {
    const rows = rowsOf(on, inputs.sparseIndices, inputs.sparseValues, shape);
    const dense = broadcast(on, inputs.defaultValue, shape);
    return indexed(on, "TensorScatterUpdate", [dense, ...rows], {}, shape, dense.dtype);
  },

  TensorScatterUpdate(on, { tensor, indices, updates }: Inputs<"tensor" | "indices" | "updates">) {
    const rows = rowsOf(on, indices, cast(on, updates, tensor.dtype), tensor.shape);
    return indexed(on, "TensorScatterUpdate", [tensor, ...rows], {}, tensor.shape, tensor.dtype);
  },

  UnsortedSegmentSum(
    on,
    { x, segmentIds }: Inputs<"x" | "segmentIds">,
    { numSegments }: tf.UnsortedSegmentSumAttrs,
  ) {
    on.require(util.arraysEqual(segmentIds.shape, x.shape.slice(0, 1)));
    const terms = cast(on, x, upcastType(x.dtype, "int32"));
    return segmentSums(on, terms, cast(on, segmentIds, "int32"), numSegments);
  },
};
