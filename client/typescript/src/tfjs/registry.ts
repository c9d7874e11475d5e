// Gives the backend every kernel that the CPU backend has, and decides where each call runs.

import "@tensorflow/tfjs-backend-cpu";
import * as tf from "@tensorflow/tfjs-core";

import { farshoreBackend } from "./backend";
import { countCall, type Place } from "./calls";
import {
  Composer,
  Unsupported,
  type Composition,
  type Compositions,
  type Outputs,
} from "./composer";
import { runOnHost, tensorsIn } from "./host";
import { CONVOLUTIONS } from "./kernels/convolutions";
import { ELEMENTWISE } from "./kernels/elementwise";
import { INDEXING } from "./kernels/indexing";
import { EXPANSIONS, REARRANGEMENTS } from "./kernels/layout";
import { NORMALIZATION } from "./kernels/normalization";
import { POOLS } from "./kernels/pools";
import { PRODUCTS } from "./kernels/products";
import { REDUCTIONS } from "./kernels/reductions";
import { RESIZING } from "./kernels/resizing";
import { SOURCES } from "./kernels/creation";
import { SPECTRA } from "./kernels/fft";
import { VIEWS } from "./kernels/views";
import { WARPS } from "./kernels/warps";

/** Small inputs make these cheap, so they may be forwarded to the host. */
const LIGHT: Compositions = { ...ELEMENTWISE, ...REARRANGEMENTS, ...REDUCTIONS };

const ON_DEVICE: Partial<Compositions> = {
  ...LIGHT,
  ...CONVOLUTIONS,
  ...EXPANSIONS,
  ...INDEXING,
  ...NORMALIZATION,
  ...POOLS,
  ...PRODUCTS,
  ...RESIZING,
  ...SOURCES,
  ...SPECTRA,
  ...WARPS,
};

const TAKE_COMPLEX = new Set([
  ...["Add", "Sub", "Multiply", "Cast", "ComplexAbs", "Real", "Imag", "OnesLike", "ZerosLike"],
  ...Object.keys({ ...REARRANGEMENTS, ...SPECTRA }),
]);

/** The names of the kernels that run on the device. */
export const DEVICE_KERNELS: readonly string[] = Object.keys(ON_DEVICE).sort();

type Call = Parameters<tf.KernelFunc>[0];

/** Returns undefined if the composition does not support the call. */
function attempt(composition: Composition, { backend, inputs, attrs }: Call): Outputs | undefined {
  try {
    const { store } = farshoreBackend(backend);
    return Composer.run(store, (on) => composition(on, inputs as never, (attrs ?? {}) as never));
  } catch (error) {
    if (error instanceof Unsupported) return undefined;
    throw error;
  }
}

/** Where a call should run, going by its inputs. */
function placeOf(name: string, { backend, inputs }: Call): Place {
  if (name in VIEWS) return "view";
  if (!(name in ON_DEVICE)) return "fallback";
  const tensors = tensorsIn(inputs);
  const refuses = ({ dtype }: tf.TensorInfo) =>
    dtype === "string" || (dtype === "complex64" && !TAKE_COMPLEX.has(name));
  if (tensors.some(refuses)) return "fallback";
  const forwards = name in LIGHT && farshoreBackend(backend).shouldExecuteOnCPU(tensors);
  return forwards ? "forwarded" : "device";
}

function kernelOf({ kernelName: name, kernelFunc: cpuKernel }: tf.KernelConfig): tf.KernelFunc {
  const composition = ON_DEVICE[name] ?? (VIEWS as Partial<Compositions>)[name];
  return (call) => {
    let place = placeOf(name, call);
    let outputs: Outputs | undefined;
    if (composition && (place === "device" || place === "view")) {
      outputs = attempt(composition, call);
      if (!outputs) place = "fallback";
    }
    outputs ??= runOnHost(farshoreBackend(call.backend), cpuKernel, call.inputs, call.attrs);
    countCall(place, name);
    return outputs;
  };
}

export function registerKernels(backendName: string): void {
  for (const cpu of tf.getKernelsForBackend("cpu")) {
    tf.registerKernel({ kernelName: cpu.kernelName, backendName, kernelFunc: kernelOf(cpu) });
  }
}
