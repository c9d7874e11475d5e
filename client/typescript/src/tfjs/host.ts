// Runs the kernels of TensorFlow.js's CPU backend on this backend's tensors.

import { MathBackendCPU } from "@tensorflow/tfjs-backend-cpu";
import * as tf from "@tensorflow/tfjs-core";

import type { FarshoreBackend } from "./backend";
import type { Outputs } from "./composer";
import type { Numbers, Values } from "./values";

/**
 * Holds one call's operands. CPU kernels reach into their backend's storage, and they relabel
 * dtypes and split complex numbers there, which is best kept from the real tensors.
 */
class ScratchBackend extends MathBackendCPU {
  constructor() {
    super();
    Object.assign(this, {
      // Its first write would advise the user to install another backend.
      firstUse: false,
      // The engine must not track a tensor whose data is here.
      makeOutput: (values: Values, shape: number[], dtype: tf.DataType) =>
        this.makeTensorInfo(shape, dtype, values),
    });
  }

  hold({ shape, dtype }: tf.TensorInfo, values: Values): tf.TensorInfo {
    if (dtype !== "complex64") return this.makeTensorInfo(shape, dtype, values);
    const { real, imag } = tf.backend_util.splitRealAndImagArrays(values as Float32Array);
    const part = (numbers: Numbers) => this.makeTensorInfo(shape, "float32", numbers);
    const whole = this.makeTensorInfo(shape, dtype);
    this.data.get(whole.dataId).complexTensorInfos = { real: part(real), imag: part(imag) };
    return whole;
  }
}

/** An input can be missing, or a list. */
type Input = tf.TensorInfo | tf.TensorInfo[] | null | undefined;

export function tensorsIn(inputs: tf.NamedTensorInfoMap): tf.TensorInfo[] {
  return Object.values<Input>(inputs).flatMap((input) => input ?? []);
}

/** Waits for the inputs that only the device has. The outputs are on the host. */
export function runOnHost(
  backend: FarshoreBackend,
  kernel: tf.KernelFunc,
  inputs: tf.NamedTensorInfoMap,
  attrs?: tf.NamedAttrMap,
): Outputs {
  const scratch = new ScratchBackend();
  // A few kernels count on being given whole tensors, which have a rank.
  const hold = (x: tf.TensorInfo) => ({
    ...scratch.hold(x, backend.readSync(x.dataId)),
    rank: x.shape.length,
  });
  const held = Array.isArray(inputs) ? [] : {};
  for (const [name, input] of Object.entries<Input>(inputs)) {
    Object.assign(held, { [name]: Array.isArray(input) ? input.map(hold) : input && hold(input) });
  }
  const outputs = backend.onHost(() => kernel({ inputs: held, backend: scratch, attrs }));
  const adopt = ({ dataId, shape, dtype }: tf.TensorInfo) =>
    backend.makeTensorInfo(shape, dtype, shape.includes(0) ? undefined : scratch.readSync(dataId));
  return Array.isArray(outputs) ? outputs.map(adopt) : adopt(outputs);
}
