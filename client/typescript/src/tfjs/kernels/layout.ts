// Kernels that rearrange elements.

import type * as tf from "@tensorflow/tfjs-core";
import { backend_util, slice_util, util } from "@tensorflow/tfjs-core";

import type { Composer, Compositions, Inputs } from "../composer";
import {
  at,
  axisOf,
  picked,
  replaced,
  reshaped,
  sequence,
  sizeOf,
  sliced,
  storedAs,
  transposed,
} from "./shapes";

function isSizes(values: number[]): boolean {
  return values.every((value) => Number.isInteger(value) && value >= 0);
}

function padded(on: Composer, x: tf.TensorInfo, pairs: number[][], value: number): tf.TensorInfo {
  const paddings = pairs.flat();
  on.require(paddings.length === 2 * x.shape.length && isSizes(paddings));
  if (paddings.every((padding) => padding === 0)) return x;
  const shape = x.shape.map((size, i) => at(paddings, 2 * i) + size + at(paddings, 2 * i + 1));
  return on.run(
    "PadV2",
    [x],
    { paddings, constant_value: storedAs(x.dtype, value) },
    shape,
    x.dtype,
  );
}

function joined(on: Composer, parts: tf.TensorInfo[], axis: number): tf.TensorInfo {
  const shapes = parts.map((part) => part.shape);
  backend_util.assertParamsConsistent(shapes, axis);
  const { dtype } = at(parts, 0);
  on.require(parts.every((part) => part.dtype === dtype));
  if (parts.length === 1) return at(parts, 0);
  return on.run("ConcatV2", parts, { axis }, backend_util.computeOutShape(shapes, axis), dtype);
}

function split(on: Composer, x: tf.TensorInfo, axis: number, sizes: number[]): tf.TensorInfo[] {
  on.require(isSizes(sizes));
  const parts = sizes.map((size) => ({ shape: replaced(x.shape, axis, size), dtype: x.dtype }));
  return on.runMany("SplitV", [x], { axis, size_splits: sizes }, parts);
}

function reversed(on: Composer, x: tf.TensorInfo, axis: number[]): tf.TensorInfo {
  on.require(new Set(axis).size === axis.length);
  return axis.length === 0 ? x : on.run("ReverseV2", [x], { axis }, x.shape, x.dtype);
}

/** Kernels whose results are no larger than their inputs. */
export const REARRANGEMENTS: Compositions = {
  Concat: (on, parts: tf.TensorInfo[], { axis }: tf.ConcatAttrs) =>
    joined(on, parts, axisOf(axis, at(parts, 0).shape)),
  FlipLeftRight: (on, { image }: Inputs<"image">) => reversed(on, image, [2]),
  Reverse: (on, { x }: Inputs<"x">, { dims }: tf.ReverseAttrs) =>
    x.shape.length === 0 ? x : reversed(on, x, util.parseAxisParam(dims, x.shape)),
  Transpose: (on, { x }: Inputs<"x">, { perm }: tf.TransposeAttrs) => transposed(on, x, perm),

  BatchToSpaceND(on, { x }: Inputs<"x">, { blockShape, crops }: tf.BatchToSpaceNDAttrs) {
    const [rank, cells] = [blockShape.length, sizeOf(blockShape)];
    const blocks = reshaped(x, backend_util.getReshaped(x.shape, blockShape, cells));
    const space = reshaped(
      transposed(on, blocks, backend_util.getPermuted(blocks.shape.length, rank)),
      backend_util.getReshapedPermuted(x.shape, blockShape, cells),
    );
    const begin = sequence(x.shape.length, (axis) => crops[axis - 1]?.[0] ?? 0);
    return sliced(
      on,
      space,
      begin,
      backend_util.getSliceSize(space.shape, crops, rank).concat(x.shape.slice(rank + 1)),
    );
  },

  DepthToSpace(on, { x }: Inputs<"x">, { blockSize: block, dataFormat }: tf.DepthToSpaceAttrs) {
    const channelsLast = dataFormat === "NHWC";
    const [batch = 0, ...rest] = x.shape;
    const [height = 0, width = 0] = channelsLast ? rest : rest.slice(1);
    const depth = at(rest, channelsLast ? 2 : 0) / (block * block);
    const [cells, perm, shape] = channelsLast
      ? [
          [batch, height, width, block, block, depth],
          [0, 1, 3, 2, 4, 5],
          [batch, height * block, width * block, depth],
        ]
      : [
          [batch, block, block, depth, height, width],
          [0, 3, 4, 1, 5, 2],
          [batch, depth, height * block, width * block],
        ];
    return reshaped(transposed(on, reshaped(x, cells), perm), shape);
  },

  Pack(on, parts: tf.TensorInfo[], attrs: tf.PackAttrs) {
    const { shape, dtype } = at(parts, 0);
    on.require(parts.every((part) => part.dtype === dtype && util.arraysEqual(part.shape, shape)));
    const axis = axisOf(attrs.axis, [...shape, 1]);
    const stacked = [...shape.slice(0, axis), parts.length, ...shape.slice(axis)];
    return on.run("Pack", parts, { axis }, stacked, dtype);
  },

  Slice(on, { x }: Inputs<"x">, attrs: tf.SliceAttrs) {
    const [begin = [], size = []] = slice_util.parseSliceParams(x, attrs.begin, attrs.size);
    slice_util.assertParamsValid(x, begin, size);
    on.require(isSizes(begin) && isSizes(size));
    return sliced(on, x, begin, size);
  },

  SplitV(on, { x }: Inputs<"x">, attrs: tf.SplitVAttrs) {
    const axis = axisOf(attrs.axis, x.shape);
    return split(on, x, axis, backend_util.prepareSplitSize(x, attrs.numOrSizeSplits, axis));
  },

  StridedSlice(on, { x }: Inputs<"x">, attrs: tf.StridedSliceAttrs) {
    const { finalShape, finalShapeSparse, isIdentity, begin, strides } = slice_util.sliceInfo(
      x.shape,
      attrs.begin,
      attrs.end,
      attrs.strides,
      attrs.beginMask,
      attrs.endMask,
      attrs.ellipsisMask,
      attrs.newAxisMask,
      attrs.shrinkAxisMask,
    );
    if (isIdentity) return reshaped(x, finalShape);
    on.require(finalShapeSparse.length === x.shape.length);
    const end = begin.map((first, i) => first + at(finalShapeSparse, i) * at(strides, i));
    // A negative end would count from the far side, so a slice that passes 0 gets no end.
    const open = end.reduce((mask, last, i) => (last < 0 ? mask | (1 << i) : mask), 0);
    const bounds = { begin, end, strides, end_mask: open };
    return reshaped(on.run("StridedSlice", [x], bounds, finalShapeSparse, x.dtype), finalShape);
  },

  Unpack(on, { value }: Inputs<"value">, attrs: tf.UnpackAttrs) {
    const axis = axisOf(attrs.axis, value.shape);
    const part = { shape: replaced(value.shape, axis), dtype: value.dtype };
    const parts = sequence(at(value.shape, axis), () => part);
    return on.runMany("Unpack", [value], { axis }, parts);
  },
};

/** Kernels whose results can be far larger than their inputs. */
export const EXPANSIONS: Compositions = {
  PadV2: (on, { x }: Inputs<"x">, { paddings, constantValue }: tf.PadV2Attrs) =>
    padded(on, x, paddings, constantValue),

  Diag(on, { x }: Inputs<"x">) {
    // Rows of one element and `size` zeros put each element one column further.
    const size = sizeOf(x.shape);
    const rows = padded(
      on,
      reshaped(x, [size, 1]),
      [
        [0, 0],
        [0, size],
      ],
      0,
    );
    const square = sliced(on, reshaped(rows, [size * (size + 1)]), [0], [size * size]);
    return reshaped(square, [...x.shape, ...x.shape]);
  },

  MirrorPad(on, { x }: Inputs<"x">, { paddings, mode }: tf.MirrorPadAttrs) {
    const repeatsEdge = mode === "symmetric" ? 1 : 0;
    return paddings.reduce((y, [before, after], axis) => {
      if (before + after === 0) return y;
      const size = at(x.shape, axis);
      const mirrored = (i: number) =>
        i < 0 ? -i - repeatsEdge : i < size ? i : 2 * (size - 1) - i + repeatsEdge;
      const positions = sequence(before + size + after, (i) => mirrored(i - before));
      return picked(on, y, axis, positions);
    }, x);
  },

  SpaceToBatchND(on, { x }: Inputs<"x">, { blockShape, paddings }: tf.SpaceToBatchNDAttrs) {
    const cells = sizeOf(blockShape);
    const pairs = sequence(x.shape.length, (axis) => paddings[axis - 1] ?? [0, 0]);
    const space = padded(on, x, pairs, 0);
    const blocks = reshaped(space, backend_util.getReshaped(space.shape, blockShape, cells, false));
    const perm = backend_util.getPermuted(blocks.shape.length, blockShape.length, false);
    const shape = backend_util.getReshapedPermuted(space.shape, blockShape, cells, false);
    return reshaped(transposed(on, blocks, perm), shape);
  },

  Tile(on, { x }: Inputs<"x">, { reps }: tf.TileAttrs) {
    on.require(reps.length === x.shape.length && isSizes(reps));
    const shape = x.shape.map((size, axis) => size * at(reps, axis));
    return on.run("Tile", [x], { multiples: reps }, shape, x.dtype);
  },
};
