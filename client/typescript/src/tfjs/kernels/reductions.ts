import type * as tf from "@tensorflow/tfjs-core";
import { backend_util, upcastType, util } from "@tensorflow/tfjs-core";

import type { Composer, Compositions, Inputs } from "../composer";
import { at, axisOf, cast, replaced, sizeOf, withoutNaN } from "./shapes";

type DtypeRule = (input: tf.DataType) => tf.DataType;

const atLeastInt32: DtypeRule = (dtype) => upcastType(dtype, "int32");
const unchanged: DtypeRule = (dtype) => dtype;

/** An operation that is `typed` is told its dtype, since its own would be int64 for integers. */
function reduction(operation: string, dtypeOf: DtypeRule, typed = false) {
  return (on: Composer, { x }: Inputs<"x">, { axis, keepDims }: tf.SumAttrs) => {
    const axes = util.parseAxisParam(axis, x.shape);
    const [kept, reduced] = backend_util.computeOutAndReduceShapes(x.shape, axes);
    on.require(new Set(axes).size === axes.length && sizeOf(reduced) > 0);
    const shape = keepDims ? x.shape.map((size, i) => (axes.includes(i) ? 1 : size)) : kept;
    const dtype = dtypeOf(x.dtype);
    const attrs = { axis: axes, keep_dims: keepDims, dtype: typed ? dtype : undefined };
    return on.run(operation, [x], attrs, shape, dtype);
  };
}

function position(operation: string, loser: number) {
  return (on: Composer, { x }: Inputs<"x">, attrs: tf.ArgMaxAttrs) => {
    on.require(x.shape.length > 0);
    const axis = axisOf(attrs.axis, x.shape);
    on.require(at(x.shape, axis) > 0);
    const ordered = withoutNaN(on, x, loser);
    return on.run(operation, [ordered], { axis, dtype: "int32" }, replaced(x.shape, axis), "int32");
  };
}

function scan(operation: string) {
  return (on: Composer, { x }: Inputs<"x">, { axis, exclusive, reverse }: tf.CumsumAttrs) => {
    on.require(x.shape.length > 0);
    const dtype = atLeastInt32(x.dtype);
    const attrs = { axis: axisOf(axis, x.shape), exclusive, reverse, dtype };
    return on.run(operation, [x], attrs, x.shape, dtype);
  };
}

const max = reduction("Max", unchanged);

export const REDUCTIONS: Compositions = {
  All: reduction("All", () => "bool"),
  Any: reduction("Any", () => "bool"),
  ArgMax: position("ArgMax", -Infinity),
  ArgMin: position("ArgMin", Infinity),
  Cumprod: scan("Cumprod"),
  Cumsum: scan("Cumsum"),
  Max: (on, inputs: Inputs<"x">, { reductionIndices, keepDims }: tf.MaxAttrs) =>
    max(on, inputs, { axis: reductionIndices, keepDims }),
  Mean: reduction("Mean", () => "float32"),
  Min: reduction("Min", unchanged),
  Prod: reduction("Prod", atLeastInt32, true),
  Sum: reduction("Sum", atLeastInt32, true),

  Softmax(on, { logits }: Inputs<"logits">, { dim }: tf.SoftmaxAttrs) {
    on.require(logits.shape.length > 0);
    const attrs = { axis: axisOf(dim, logits.shape) };
    return on.run("Softmax", [cast(on, logits, "float32")], attrs, logits.shape, "float32");
  },

  TopK(on, { x }: Inputs<"x">, { k }: tf.TopKAttrs) {
    on.require(k >= 0 && k <= at(x.shape, -1));
    const shape = [...x.shape.slice(0, -1), k];
    return on.runMany("TopKV2", [x], { k }, [
      { shape, dtype: x.dtype },
      { shape, dtype: "int32" },
    ]);
  },
};
