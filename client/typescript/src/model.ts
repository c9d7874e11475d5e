import type { Connection, RequestOptions } from "./connection";
import { type DtypeName, nameOf } from "./dtypes";
import { ArgumentError, NotFoundError } from "./errors";
import type * as proto from "./gen/farshore/v1/model";
import { Dtype } from "./messages";
import { readModelFolder } from "./model-folder";
import { DeviceObject } from "./object";
import { Tensor } from "./tensor";

export interface TensorSpec {
  /** Such as "serving_default_x:0". */
  graphName: string;
  /** Unset for a dtype that Farshore has no name for. */
  dtype?: DtypeName;
  /** Unset for any shape. A size of -1 stands for any. */
  shape?: number[];
}

export interface Signature {
  inputs: Record<string, TensorSpec>;
  outputs: Record<string, TensorSpec>;
}

export type NamedTensors = Record<string, Tensor>;

function specsOf(specs: proto.TensorSpec[]): Record<string, TensorSpec> {
  return Object.fromEntries(
    specs.map(({ name, graphName, dtype, shape }) => [
      name,
      {
        graphName,
        dtype: dtype === Dtype.UNSPECIFIED ? undefined : nameOf(dtype),
        shape: shape?.values,
      },
    ]),
  );
}

/** A SavedModel, which TensorFlow runs on the worker. `free` deletes it. */
export class Model extends DeviceObject {
  /** @internal */
  static async load(connection: Connection, folder: string, tags: string[]): Promise<Model> {
    if (!Array.isArray(tags)) throw new ArgumentError('the tags have to be a list, as ["serve"]');
    const { files, blobs } = readModelFolder(folder);
    const model = connection.newNumber("model");
    const makes = { kind: "model", numbers: [model] } as const;
    await connection.request({ modelLoad: { model, files, tags } }, { blobs, makes });
    return Model.resume(connection, model, { makes });
  }

  /** @internal Wraps a model that the session has loaded. */
  static async resume(connection: Connection, model: number, options?: RequestOptions) {
    const { model: info } = await connection.request({ modelDescribe: { model } }, options);
    const signatures = (info?.signatures ?? []).map(({ name, inputs, outputs }) => {
      return [name, { inputs: specsOf(inputs), outputs: specsOf(outputs) }] as const;
    });
    return new Model(connection, model, info?.tags ?? [], Object.fromEntries(signatures));
  }

  private constructor(
    connection: Connection,
    number: number,
    readonly tags: readonly string[],
    readonly signatures: Readonly<Record<string, Signature>>,
  ) {
    super(connection, "model", number);
  }

  /** Runs a signature, and returns all its outputs. */
  async run(inputs: NamedTensors, signature = "serving_default"): Promise<NamedTensors> {
    if (!Object.hasOwn(this.signatures, signature)) {
      const known = Object.keys(this.signatures).join(", ");
      throw new NotFoundError(`the model has no signature "${signature}"; it has ${known}`);
    }
    const names = Object.keys(this.signatures[signature].outputs);
    const outputs = await this.#run(signature, inputs, names);
    return Object.fromEntries(names.map((name, index) => [name, outputs[index]]));
  }

  /** Runs by the graph's own names, as "node:index". The results are in the order of `outputs`. */
  runGraph(inputs: NamedTensors, outputs: string[]): Promise<Tensor[]> {
    return this.#run("", inputs, outputs);
  }

  async #run(signature: string, named: NamedTensors, outputNames: string[]): Promise<Tensor[]> {
    const { connection, number: model } = this;
    const inputs = Object.entries(named).map(([name, tensor]) => ({
      name,
      tensor: Tensor.inputNumber(tensor, connection),
    }));
    const outputs = outputNames.map((name) => ({ name, tensor: connection.newNumber("tensor") }));
    const { tensors } = await connection.request(
      { modelRun: { model, signature, inputs, outputs } },
      { makes: { kind: "tensor", numbers: outputs.map(({ tensor }) => tensor) } },
    );
    return tensors.map((info) => Tensor.described(connection, info));
  }
}
