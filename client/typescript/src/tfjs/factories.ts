// Makes kernels of the worker's element-wise operations, for `tf.registerKernel`.

import * as tf from "@tensorflow/tfjs-core";

import { ArgumentError } from "../errors";
import { farshoreBackend } from "./backend";
import { countCall } from "./calls";
import { Composer } from "./composer";
import { binary, unary } from "./kernels/elementwise";
import { BinaryOpType, UnaryOpType } from "./op-types";
import type { Numbers } from "./values";

/** As `shared.expImpl` of TensorFlow.js's CPU backend. */
export type UnaryCpuImpl = (
  values: Numbers,
  dtype: tf.NumericDataType,
  attrs?: tf.NamedAttrMap,
) => Numbers;

/** As `shared.addImpl` of TensorFlow.js's CPU backend. Strings come decoded. */
export type BinaryCpuImpl = (
  aShape: number[],
  bShape: number[],
  aValues: Numbers | string[],
  bValues: Numbers | string[],
  dtype: tf.DataType,
) => [values: Numbers, shape: number[]];

export interface UnaryKernelOptions {
  opType: UnaryOpType;
  /** For small inputs that are only on the host. */
  cpuKernelImpl?: UnaryCpuImpl;
  /** The result's dtype. By default the input's. */
  dtype?: tf.DataType;
}

export interface BinaryKernelOptions {
  opType: BinaryOpType;
  /** For small inputs that are only on the host, and for strings. */
  cpuKernelImpl?: BinaryCpuImpl;
  /** The result's dtype. By default the higher of the inputs'. */
  dtype?: tf.DataType;
  /** Takes complex64 too, which always runs on the device. */
  supportsComplex?: boolean;
}

const COMPLEX_OPS: BinaryOpType[] = [
  BinaryOpType.ADD,
  BinaryOpType.SUB,
  BinaryOpType.MUL,
  BinaryOpType.EQUAL,
  BinaryOpType.NOT_EQUAL,
  BinaryOpType.COMPLEX_MULTIPLY_REAL,
  BinaryOpType.COMPLEX_MULTIPLY_IMAG,
];

const OPS_WITH_ALPHA: UnaryOpType[] = [UnaryOpType.LEAKYRELU, UnaryOpType.STEP];

function checkOptions(opType: string, known: Record<string, string>, dtype?: tf.DataType): void {
  const names = Object.values(known);
  if (!names.includes(opType)) {
    throw new ArgumentError(`opType is "${opType}", and has to be one of ${names.join(", ")}`);
  }
  if (dtype && !["bool", "int32", "float32", "complex64"].includes(dtype)) {
    throw new ArgumentError(`${opType} cannot give the dtype ${dtype}`);
  }
}

function checkInput(
  opType: string,
  name: string,
  x: tf.TensorInfo | undefined,
  refused: tf.DataType[],
) {
  if (!x) throw new ArgumentError(`${opType} needs the input ${name}`);
  if (refused.includes(x.dtype))
    throw new ArgumentError(`${opType} does not support ${x.dtype} tensors`);
  return x;
}

/** A kernel of the input `x`. LEAKYRELU and STEP take the attribute `alpha`. */
export function unaryKernelFunc({
  opType,
  cpuKernelImpl,
  dtype,
}: UnaryKernelOptions): tf.KernelFunc {
  checkOptions(opType, UnaryOpType, dtype);
  return (call) => {
    const backend = farshoreBackend(call.backend);
    const x = checkInput(opType, "x", call.inputs.x, ["complex64", "string"]);
    if (cpuKernelImpl && backend.shouldExecuteOnCPU([x]) && dtype !== "complex64") {
      const result = (dtype ?? x.dtype) as tf.NumericDataType;
      const given = backend.readSync(x.dataId) as Numbers;
      const values = backend.onHost(() => cpuKernelImpl(given, result, call.attrs));
      countCall("forwarded", opType);
      return backend.makeTensorInfo(x.shape, result, values);
    }
    const attrs = OPS_WITH_ALPHA.includes(opType) ? call.attrs : undefined;
    const y = Composer.run(backend.store, (on) => unary(opType, dtype)(on, { x }, attrs));
    countCall("device", opType);
    return y;
  };
}

/** A kernel of the inputs `a` and `b`, which broadcast. */
export function binaryKernelFunc(options: BinaryKernelOptions): tf.KernelFunc {
  const { opType, cpuKernelImpl, dtype, supportsComplex } = options;
  checkOptions(opType, BinaryOpType, dtype);
  if (supportsComplex && !COMPLEX_OPS.includes(opType)) {
    throw new ArgumentError(`${opType} has no complex form: only ${COMPLEX_OPS.join(", ")} do`);
  }
  const refused: tf.DataType[] = [];
  if (!supportsComplex) refused.push("complex64");
  if (!cpuKernelImpl) refused.push("string");

  return (call) => {
    const backend = farshoreBackend(call.backend);
    const [a, b] = ["a", "b"].map((name) => checkInput(opType, name, call.inputs[name], refused));
    const common = tf.upcastType(a.dtype, b.dtype);
    const forwards = backend.shouldExecuteOnCPU([a, b]) && dtype !== "complex64";
    if (cpuKernelImpl && (forwards || common === "string")) {
      const [aValues, bValues] = [a, b].map((x) => backend.bufferSync(x).values);
      const [values, shape] = backend.onHost(() =>
        cpuKernelImpl(a.shape, b.shape, aValues, bValues, dtype ?? common),
      );
      countCall(forwards ? "forwarded" : "fallback", opType);
      return backend.makeTensorInfo(shape, dtype ?? common, values);
    }
    const y = Composer.run(backend.store, (on) => binary(opType, dtype)(on, { a, b }));
    countCall("device", opType);
    return y;
  };
}
