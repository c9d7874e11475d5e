// SavedModels as @tensorflow/tfjs-node offers them, run by the worker's TensorFlow.

import * as tf from "@tensorflow/tfjs-core";

import { nameOf } from "../dtypes";
import { ArgumentError, NotFoundError } from "../errors";
import type { TensorInfo } from "../messages";
import { Model, type Signature, type TensorSpec } from "../model";
import { farshoreBackend, type FarshoreBackend } from "./backend";
import { Composer } from "./composer";

/** What stands for each of TensorFlow's dtypes in TensorFlow.js, which has fewer. */
const STAND_INS: Partial<Record<string, tf.DataType>> = {
  bool: "bool",
  uint8: "int32",
  int32: "int32",
  int64: "int32",
  float16: "float32",
  bfloat16: "float32",
  float32: "float32",
  float64: "float32",
  complex64: "complex64",
  string: "string",
};

/** These casts could wrap, so their values are checked. */
const NARROWING_CASTS = new Set(["int32 to uint8", "int64 to int32"]);

function describe(specs: Record<string, TensorSpec>): tf.ModelTensorInfo[] {
  return Object.entries(specs).map(([name, { shape, dtype: tfDtype = "unknown" }]) => {
    const dtype = STAND_INS[tfDtype];
    if (dtype) return { name, shape, dtype, tfDtype };
    throw new ArgumentError(`"${name}" has the dtype ${tfDtype}, which TensorFlow.js lacks`);
  });
}

/** One signature of a SavedModel. Its inputs and outputs stay in the backend's session. */
export class SavedModel {
  /** Both are in the order of their names. */
  readonly inputs: tf.ModelTensorInfo[];
  readonly outputs: tf.ModelTensorInfo[];
  readonly #backend: FarshoreBackend;
  readonly #signature: string;
  #model?: Model;

  /** @internal */
  constructor(backend: FarshoreBackend, model: Model, signature: string) {
    const { inputs, outputs } = signatureOf(model, signature);
    this.inputs = describe(inputs);
    this.outputs = describe(outputs);
    this.#backend = backend;
    this.#signature = signature;
    this.#model = model;
  }

  /**
   * Returns named tensors for named inputs, and a list for a list. For one tensor, returns the only
   * output, or else a list.
   * Only the run tells the outputs' shapes, so this blocks for one round trip, and for one more
   * to check the range of each uint8 input and int64 output.
   */
  predict(inputs: tf.NamedTensorMap): tf.NamedTensorMap;
  predict(inputs: tf.Tensor | tf.Tensor[]): tf.Tensor | tf.Tensor[];
  predict(inputs: tf.Tensor | tf.Tensor[] | tf.NamedTensorMap) {
    if (inputs instanceof tf.Tensor || Array.isArray(inputs)) {
      const outputs = this.#run([inputs].flat());
      return outputs.length === 1 && !Array.isArray(inputs) ? outputs[0] : outputs;
    }
    const names = this.inputs.map(({ name }) => name);
    const given = Object.keys(inputs);
    if (given.length !== names.length || !names.every((name) => given.includes(name))) {
      throw new ArgumentError(
        `the model takes [${names.join(", ")}], and not [${given.join(", ")}]`,
      );
    }
    const outputs = this.#run(names.map((name) => inputs[name]));
    return Object.fromEntries(this.outputs.map(({ name }, i) => [name, outputs[i]]));
  }

  dispose(): void {
    this.#model?.free();
    this.#model = undefined;
  }

  #run(tensors: tf.Tensor[]): tf.Tensor[] {
    if (!this.#model) throw new NotFoundError("the model has been disposed of");
    this.#check(tensors);
    const { connection, store } = this.#backend;
    const model = this.#model.number;
    const temporary = new Set<number>();
    const newNumber = () => {
      const number = connection.newNumber("tensor");
      temporary.add(number);
      return number;
    };
    const apply = (name: string, inputs: number[], attrs = {}) => {
      const output = newNumber();
      connection.enqueue({ tensorOp: { name, attrs, inputs, outputs: [output] } });
      return output;
    };
    const cast = (input: number, to: string) => apply("Cast", [input], { dtype: { s: to } });
    const converted = (what: string, input: number, from: string, to = from) => {
      if (from === to) return input;
      const output = cast(input, to);
      if (!NARROWING_CASTS.has(`${from} to ${to}`)) return output;
      const tensor = apply("All", [apply("Equal", [input, cast(output, from)])]);
      const tensorRead = { tensor, maxSize: 1 };
      if (store.waitSync(() => connection.requestSync({ tensorRead })).data[0]) return output;
      throw new ArgumentError(`${what} has ${from} values that do not fit ${to}`);
    };
    const narrowed = ({ tensor, shape, dtype: actual }: TensorInfo, i: number) => {
      const { name, dtype } = this.outputs[i];
      const number = converted(`the output "${name}"`, tensor, nameOf(actual), dtype);
      return { number, shape, dtype };
    };
    const adopt = ({ number, shape, dtype }: ReturnType<typeof narrowed>) => {
      temporary.delete(number);
      return { dataId: store.addRemote({ number, shape }, dtype), shape, dtype };
    };
    try {
      const results = Composer.borrow(store, tensors, (numbers) => {
        const inputs = this.inputs.map(({ name, dtype, tfDtype }, i) => ({
          name,
          tensor: converted(`the input "${name}"`, numbers[i], dtype, tfDtype),
        }));
        const outputs = this.outputs.map(({ name }) => ({ name, tensor: newNumber() }));
        const modelRun = { model, signature: this.#signature, inputs, outputs };
        const { tensors: made } = store.waitSync(() => connection.requestSync({ modelRun }));
        return made.map(narrowed).map(adopt);
      });
      return results.map((info) => tf.engine().makeTensorFromTensorInfo(info, this.#backend));
    } finally {
      for (const number of temporary) connection.free("tensor", number);
    }
  }

  #check(tensors: tf.Tensor[]): void {
    if (tensors.length !== this.inputs.length) {
      throw new ArgumentError(
        `the model takes ${this.inputs.length} inputs, and not ${tensors.length}`,
      );
    }
    this.inputs.forEach(({ name, dtype }, i) => {
      if (!(tensors[i] instanceof tf.Tensor) || tensors[i].dtype !== dtype) {
        throw new ArgumentError(`the input "${name}" has to be a tensor of ${dtype}`);
      }
      if (tensors[i].isDisposed)
        throw new NotFoundError(`the input "${name}" has been disposed of`);
    });
  }
}

function signatureOf({ signatures }: Model, name: string): Signature {
  if (Object.hasOwn(signatures, name)) return signatures[name];
  const known = Object.keys(signatures).join(", ");
  throw new NotFoundError(`the model has no signature "${name}"; it has ${known}`);
}

/** Uploads the SavedModel in `folder` to the session of the current backend. */
export async function loadSavedModel(
  folder: string,
  tags = ["serve"],
  signature = "serving_default",
): Promise<SavedModel> {
  await tf.ready();
  const backend = farshoreBackend();
  const model = await backend.store.wait(Model.load(backend.connection, folder, tags));
  try {
    return new SavedModel(backend, model, signature);
  } catch (error) {
    model.free();
    throw error;
  }
}
