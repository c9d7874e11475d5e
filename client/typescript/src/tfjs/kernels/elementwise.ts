import type * as tf from "@tensorflow/tfjs-core";
import { upcastType, util } from "@tensorflow/tfjs-core";

import type { Attrs, Composer, Compositions, Inputs } from "../composer";
import { BinaryOpType as Binary, UnaryOpType as Unary } from "../op-types";
import { added, cast, filled, reshaped } from "./shapes";

/** `on.map`, by TensorFlow.js's rules where the worker has NumPy's and would refuse. */
function mapped(
  on: Composer,
  operation: string,
  operands: tf.TensorInfo[],
  dtype?: tf.DataType,
  attrs?: Attrs,
): tf.TensorInfo {
  if (operation === Binary.POW) return on.map("TruncatePow", operands, dtype);
  const subtracts = operation === Binary.SUB || operation === Unary.NEG;
  if (subtracts && operands.every((x) => x.dtype === "bool")) {
    return cast(on, on.map(operation, operands, "int32"), dtype ?? "bool");
  }
  return on.map(operation, operands, dtype, attrs);
}

/** The result has `dtype`, or else that of `x`. */
export function unary(operation: string, dtype?: tf.DataType) {
  return (on: Composer, { x }: Inputs<"x">, attrs?: { alpha?: number }) =>
    mapped(on, operation, [x], dtype, { alpha: attrs?.alpha });
}

/** The result has `dtype`, or else the higher of the operands'. */
export function binary(operation: string, dtype?: tf.DataType) {
  return (on: Composer, { a, b }: Inputs<"a" | "b">) => mapped(on, operation, [a, b], dtype);
}

export const ELEMENTWISE: Compositions = {
  Abs: unary(Unary.ABS),
  Acos: unary(Unary.ACOS),
  Acosh: unary(Unary.ACOSH),
  Asin: unary(Unary.ASIN),
  Asinh: unary(Unary.ASINH),
  Atan: unary(Unary.ATAN),
  Atanh: unary(Unary.ATANH),
  Ceil: unary(Unary.CEIL),
  ComplexAbs: unary("ComplexAbs", "float32"),
  Cos: unary(Unary.COS),
  Cosh: unary(Unary.COSH),
  Elu: unary(Unary.ELU),
  Erf: unary(Unary.ERF),
  Exp: unary(Unary.EXP, "float32"),
  Expm1: unary(Unary.EXPM1),
  Floor: unary(Unary.FLOOR),
  IsFinite: unary(Unary.IS_FINITE, "bool"),
  IsInf: unary(Unary.IS_INF, "bool"),
  IsNan: unary(Unary.IS_NAN, "bool"),
  LeakyRelu: unary(Unary.LEAKYRELU, "float32"),
  Log: unary(Unary.LOG),
  Log1p: unary(Unary.LOG1P),
  LogicalNot: unary(Unary.LOGICAL_NOT, "bool"),
  Neg: unary(Unary.NEG),
  Reciprocal: unary(Unary.RECIPROCAL),
  Relu: unary(Unary.RELU),
  Relu6: unary(Unary.RELU6),
  Round: unary(Unary.ROUND),
  Rsqrt: unary(Unary.RSQRT),
  Selu: unary(Unary.SELU),
  Sigmoid: unary(Unary.SIGMOID),
  Sin: unary(Unary.SIN),
  Sinh: unary(Unary.SINH),
  Softplus: unary(Unary.SOFTPLUS),
  Sqrt: unary(Unary.SQRT),
  Square: unary(Unary.SQUARE),
  Step: unary(Unary.STEP),
  Tanh: unary(Unary.TANH),

  Add: binary(Binary.ADD),
  Atan2: binary(Binary.ATAN2),
  Equal: binary(Binary.EQUAL, "bool"),
  FloorDiv: binary(Binary.FLOOR_DIV, "int32"),
  Greater: binary(Binary.GREATER, "bool"),
  GreaterEqual: binary(Binary.GREATER_EQUAL, "bool"),
  Less: binary(Binary.LESS, "bool"),
  LessEqual: binary(Binary.LESS_EQUAL, "bool"),
  LogicalAnd: binary(Binary.LOGICAL_AND, "bool"),
  LogicalOr: binary(Binary.LOGICAL_OR, "bool"),
  Maximum: binary(Binary.MAX),
  Minimum: binary(Binary.MIN),
  Mod: binary(Binary.MOD),
  Multiply: binary(Binary.MUL),
  NotEqual: binary(Binary.NOT_EQUAL, "bool"),
  Pow: binary(Binary.POW),
  RealDiv: binary(Binary.DIV),
  SquaredDifference: binary(Binary.SQUARED_DIFFERENCE),
  Sub: binary(Binary.SUB),

  AddN: (on, terms: tf.TensorInfo[]) => added(on, terms),
  Complex: (on, { real, imag }: Inputs<"real" | "imag">) =>
    on.map("Complex", [real, imag], "complex64"),
  EluGrad: (on, { dy, y }: Inputs<"dy" | "y">) => on.map(Binary.ELU_DER, [dy, y], "float32"),
  Imag: (on, { input }: Inputs<"input">) => on.map("Imag", [input], "float32"),
  OnesLike: (on, { x }: Inputs<"x">) => filled(on, x.shape, 1, x.dtype),
  Prelu: (on, { x, alpha }: Inputs<"x" | "alpha">) => on.map(Binary.PRELU, [x, alpha], "float32"),
  Real: (on, { input }: Inputs<"input">) => on.map("Real", [input], "float32"),
  ZerosLike: (on, { x }: Inputs<"x">) => filled(on, x.shape, 0, x.dtype),

  Cast(on, { x }: Inputs<"x">, { dtype }: tf.CastAttrs) {
    const dropsImag = x.dtype === "complex64" && dtype !== "complex64";
    return cast(on, dropsImag ? on.map("Real", [x], "float32") : x, dtype);
  },

  ClipByValue(on, { x }: Inputs<"x">, { clipValueMin, clipValueMax }: tf.ClipByValueAttrs) {
    const raised = clipValueMin === -Infinity ? x : on.map(Binary.MAX, [x, clipValueMin]);
    return clipValueMax === Infinity ? raised : on.map(Binary.MIN, [raised, clipValueMax]);
  },

  FusedBatchNorm(
    on,
    { x, mean, variance, scale, offset }: Inputs<"x" | "mean" | "variance", "scale" | "offset">,
    { varianceEpsilon = 0.001 }: Partial<tf.FusedBatchNormAttrs>,
  ) {
    const spread = on.map(Binary.ADD, [variance, varianceEpsilon], "float32");
    let y = on.map(Binary.MUL, [on.map(Binary.SUB, [x, mean]), on.map(Unary.RSQRT, [spread])]);
    if (scale) y = on.map(Binary.MUL, [y, scale]);
    if (offset) y = on.map(Binary.ADD, [y, offset]);
    on.require(util.arraysEqual(y.shape, x.shape));
    return cast(on, y, x.dtype);
  },

  Select(on, { condition, t, e }: Inputs<"condition" | "t" | "e">) {
    // A vector of conditions chooses whole rows.
    const shape = t.shape.map((_, axis) => condition.shape[axis] ?? 1);
    return on.map("SelectV2", [reshaped(condition, shape), t, e], upcastType(t.dtype, e.dtype));
  },

  // TensorFlow.js gives 0 for NaN, and the worker's Sign gives NaN.
  Sign: (on, { x }: Inputs<"x">) =>
    mapped(on, Binary.SUB, [on.map(Binary.GREATER, [x, 0]), on.map(Binary.LESS, [x, 0])], x.dtype),

  // Near a pole, the last bit of a float32 tangent is a large error, so this rounds only once.
  Tan(on, { x }: Inputs<"x">) {
    const dtype = on.has("float64") ? "float64" : "float32";
    return on.map(Unary.TAN, [on.run("Cast", [x], { dtype }, x.shape, "float32")], x.dtype);
  },
};
