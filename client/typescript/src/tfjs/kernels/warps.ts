// Kernels that sample images at computed places. All their tensors broadcast to the result's
// [batch, height, width, channels].

import type * as tf from "@tensorflow/tfjs-core";
import { backend_util } from "@tensorflow/tfjs-core";

import type { Composer, Compositions, Inputs } from "../composer";
import { added, cast, IGNORE_BAD_INDICES, reshaped, sequence, sliced } from "./shapes";
import { progression } from "./creation";

type Operand = tf.TensorInfo | number;

/** For each pixel of the result, where it comes from. */
interface Places {
  image: tf.TensorInfo;
  row: tf.TensorInfo;
  column: tf.TensorInfo;
}

function blend(on: Composer, from: tf.TensorInfo, to: tf.TensorInfo, share: Operand) {
  return on.map("Add", [from, on.map("Mul", [on.map("Sub", [to, from]), share])]);
}

/** Counts along an axis of the result. */
function ramp(on: Composer, axis: number, size: number, delta = 1): tf.TensorInfo {
  const shape = sequence(4, (i) => (i === axis ? size : 1));
  return reshaped(progression(on, 0, delta, size, "float32"), shape);
}

/** An entry of each row of a matrix that has one row for each image of the result. */
function entry(on: Composer, matrix: tf.TensorInfo, column: number): tf.TensorInfo {
  const [rows] = matrix.shape;
  return reshaped(sliced(on, matrix, [0, column], [rows, 1]), [rows, 1, 1, 1]);
}

function isInside(on: Composer, { shape }: tf.TensorInfo, { row, column }: Places) {
  const within = (place: tf.TensorInfo, size: number) =>
    on.map(
      "LogicalAnd",
      [on.map("GreaterEqual", [place, 0]), on.map("LessEqual", [place, size - 1])],
      "bool",
    );
  return on.map("LogicalAnd", [within(row, shape[1]), within(column, shape[2])]);
}

/** Pixels outside the images count as `fill`. */
function sampled(
  on: Composer,
  images: tf.TensorInfo,
  places: Places,
  method: string,
  fill: Operand,
) {
  on.require(method === "nearest" || method === "bilinear");
  const [batch, height, width, channels] = images.shape;
  const pixels = reshaped(cast(on, images, "float32"), [batch * height * width, channels]);
  const image = cast(on, places.image, "int32");

  const pixelAt = (row: tf.TensorInfo, column: tf.TensorInfo) => {
    const line = on.map("Add", [on.map("Mul", [image, height]), row]);
    const index = on.map("Add", [on.map("Mul", [line, width]), column]);
    const inside = isInside(on, images, { image, row, column });
    const grid = index.shape.slice(0, 3);
    const values = on.run(
      "GatherV2",
      [pixels, reshaped(index, grid)],
      { axis: 0, ...IGNORE_BAD_INDICES },
      [...grid, channels],
      "float32",
    );
    return on.map("SelectV2", [inside, values, fill]);
  };
  const along = (place: tf.TensorInfo, valueAt: (whole: tf.TensorInfo) => tf.TensorInfo) => {
    if (method === "nearest")
      return valueAt(on.map("Floor", [on.map("Add", [place, 0.5])], "int32"));
    const low = on.map("Floor", [place], "int32");
    return blend(on, valueAt(low), valueAt(on.map("Add", [low, 1])), on.map("Sub", [place, low]));
  };
  return along(places.row, (row) => along(places.column, (column) => pixelAt(row, column)));
}

export const WARPS: Compositions = {
  CropAndResize(
    on,
    { image, boxes, boxInd }: Inputs<"image" | "boxes" | "boxInd">,
    { cropSize, method, extrapolationValue }: tf.CropAndResizeAttrs,
  ) {
    const [row, column] = cropSize.map((samples, side) => {
      const shares = samples > 1 ? ramp(on, side + 1, samples, 1 / (samples - 1)) : 0.5;
      const place = blend(on, entry(on, boxes, side), entry(on, boxes, side + 2), shares);
      return on.map("Mul", [place, image.shape[side + 1] - 1]);
    });
    const places = { image: reshaped(boxInd, [boxes.shape[0], 1, 1, 1]), row, column };
    const values = sampled(on, image, places, method, 0);
    return on.map("SelectV2", [isInside(on, image, places), values, extrapolationValue]);
  },

  RotateWithOffset(
    on,
    { image }: Inputs<"image">,
    { radians, fillValue, center }: tf.RotateWithOffsetAttrs,
  ) {
    const [batch, height, width, channels] = image.shape;
    const [centreX, centreY] = backend_util.getImageCenter(center, height, width);
    const x = on.map("Sub", [ramp(on, 2, width), centreX]);
    const y = on.map("Sub", [ramp(on, 1, height), centreY]);
    const mix = (ofX: number, ofY: number, centre: number) =>
      on.map("Add", [added(on, [on.map("Mul", [x, ofX]), on.map("Mul", [y, ofY])]), centre]);
    const [sin, cos] = [Math.sin(radians), Math.cos(radians)];
    const places = {
      image: ramp(on, 0, batch),
      row: mix(sin, cos, centreY),
      column: mix(cos, -sin, centreX),
    };
    on.require(typeof fillValue === "number" || channels <= 4);
    // A colour is opaque.
    const fill =
      typeof fillValue === "number"
        ? fillValue
        : on.constant(Float32Array.of(...fillValue, 255).subarray(0, channels), [channels]);
    return cast(on, sampled(on, image, places, "nearest", fill), image.dtype);
  },

  Transform(on, { image, transforms }: Inputs<"image" | "transforms">, attrs: tf.TransformAttrs) {
    const { interpolation, fillMode, fillValue, outputShape } = attrs;
    on.require(fillMode === "constant" || fillMode === "nearest");
    const [height, width] = outputShape ?? image.shape.slice(1);
    const [y, x] = [ramp(on, 1, height), ramp(on, 2, width)];
    const m = sequence(8, (column) => entry(on, transforms, column));
    const mix = (ofX: tf.TensorInfo, ofY: tf.TensorInfo, plus: Operand) =>
      on.map("Add", [added(on, [on.map("Mul", [x, ofX]), on.map("Mul", [y, ofY])]), plus]);
    const divisor = mix(m[6], m[7], 1);
    const projected = (dividend: tf.TensorInfo, size: number) => {
      const place = on.map("RealDiv", [dividend, divisor]);
      if (fillMode === "constant") return place;
      return on.map("Minimum", [on.map("Maximum", [place, 0]), size - 1]);
    };
    const places = {
      image: ramp(on, 0, image.shape[0]),
      row: projected(mix(m[3], m[4], m[5]), image.shape[1]),
      column: projected(mix(m[0], m[1], m[2]), image.shape[2]),
    };
    const values = sampled(on, image, places, interpolation, fillValue);
    return on.map(
      "SelectV2",
      [on.map("Equal", [divisor, 0], "bool"), fillValue, values],
      image.dtype,
    );
  },
};
