// The bias and activation of TensorFlow.js's fused kernels. The worker fuses them into one launch.

import type { backend_util, TensorInfo } from "@tensorflow/tfjs-core";

import type { Composer, Inputs } from "../composer";

export type Epilogue = Inputs<never, "bias" | "preluActivationWeights">;

export interface ActivationAttrs {
  activation?: backend_util.Activation;
  leakyreluAlpha?: number;
}

const PLAIN_ACTIVATIONS = { relu: "Relu", relu6: "Relu6", elu: "Elu", sigmoid: "Sigmoid" };

export function activated(
  on: Composer,
  product: TensorInfo,
  { bias, preluActivationWeights }: Epilogue,
  { activation, leakyreluAlpha }: ActivationAttrs,
): TensorInfo {
  const y = bias ? on.map("Add", [product, bias]) : product;
  if (!activation || activation === "linear") return y;
  if (activation === "leakyrelu") {
    return on.map("LeakyRelu", [y], "float32", { alpha: leakyreluAlpha });
  }
  if (activation === "prelu") {
    return on.map("Prelu", [y, preluActivationWeights ?? on.decline()], "float32");
  }
  on.require(activation in PLAIN_ACTIVATIONS);
  return on.map(PLAIN_ACTIVATIONS[activation], [y]);
}
