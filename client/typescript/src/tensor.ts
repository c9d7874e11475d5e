import { type Attrs, describeAttrs } from "./attrs";
import { DeviceBuffer } from "./buffer";
import { type Connection, MAX_REPLY_BYTES } from "./connection";
import {
  arrayClassOf,
  decode,
  dtypeNamed,
  type DtypeName,
  dtypeOf,
  elementCount,
  encodeTensor,
  nameOf,
  type Values,
  type ValuesInit,
} from "./dtypes";
import { ArgumentError } from "./errors";
import type { TensorInfo } from "./messages";
import { DeviceObject } from "./object";

export interface TensorOptions {
  /** By default one dimension. */
  shape?: number[];
  /** By default a typed array's own. Plain numbers are float32, and bigints int64. */
  dtype?: DtypeName;
}

export interface OpOptions {
  /** Runs it on TensorFlow, even if the device has a kernel of that name. */
  onTensorflow?: boolean;
}

export interface TensorType {
  dtype: DtypeName;
  shape: number[];
}

const DTYPES_OF_PLAIN_VALUES: Partial<Record<string, DtypeName>> = {
  bigint: "int64",
  boolean: "bool",
  string: "string",
};

function inferDtype(values: ValuesInit): DtypeName {
  if (ArrayBuffer.isView(values)) return dtypeOf(values);
  if (ArrayBuffer.isView(values[0])) return "string";
  return DTYPES_OF_PLAIN_VALUES[typeof values[0]] ?? "float32";
}

const typeOf = ({ dtype, shape }: TensorInfo): TensorType => ({ dtype: nameOf(dtype), shape });

/** An array on the device that operations work on, by name. They only queue their work. */
export class Tensor extends DeviceObject {
  #type?: TensorType;

  /** @internal */
  static create(connection: Connection, values: ValuesInit, options: TensorOptions): Tensor {
    const { dtype = inferDtype(values) } = options;
    const { shape = [values.length / (dtype.startsWith("complex") ? 2 : 1)] } = options;
    const bytes = encodeTensor(dtype, shape, values);
    const tensor = connection.newNumber("tensor");
    connection.createTensor(tensor, dtypeNamed(dtype), shape, bytes);
    return new Tensor(connection, tensor, { dtype, shape: [...shape] });
  }

  /** @internal */
  static view(connection: Connection, source: DeviceBuffer, options: TensorOptions): Tensor {
    const { dtype = source.dtype, shape = [source.length] } = options;
    if (source.dtype !== "uint8" && arrayClassOf(dtype) !== arrayClassOf(source.dtype)) {
      throw new ArgumentError(
        `the buffer holds ${source.dtype}, not ${dtype}; cast the tensor, or pass a view of the buffer`,
      );
    }
    const view = { dtype: dtypeNamed(dtype), shape, buffer: source.numberIn(connection) };
    const tensor = connection.newNumber("tensor");
    connection.enqueue({ tensorView: { ...view, tensor } });
    return new Tensor(connection, tensor, { dtype, shape: [...shape] });
  }

  /** @internal */
  static described(connection: Connection, info: TensorInfo): Tensor {
    return new Tensor(connection, info.tensor, typeOf(info));
  }

  /** @internal */
  static inputNumber(tensor: Tensor, connection: Connection): number {
    if (!(tensor instanceof Tensor)) throw new ArgumentError("an input has to be a Tensor");
    return tensor.numberIn(connection);
  }

  /** @internal */
  static resultsOf(
    connection: Connection,
    count: number,
    name: string,
    inputs: readonly Tensor[],
    attrs: Attrs,
    { onTensorflow }: OpOptions = {},
  ): Tensor[] {
    const op = {
      name,
      attrs: describeAttrs(attrs),
      inputs: inputs.map((input) => Tensor.inputNumber(input, connection)),
      outputs: Array.from({ length: count }, () => connection.newNumber("tensor")),
      onTensorflow,
    };
    connection.enqueue({ tensorOp: op });
    return op.outputs.map((number) => new Tensor(connection, number));
  }

  /** @internal */
  constructor(connection: Connection, number: number, type?: TensorType) {
    super(connection, "tensor", number);
    this.#type = type;
  }

  /** Session.op, with this as the first input. */
  op(name: string, others: readonly Tensor[] = [], attrs: Attrs = {}): Tensor {
    return Tensor.resultsOf(this.connection, 1, name, [this, ...others], attrs)[0];
  }

  /** The worker works out a result's dtype and shape, so the first call waits. */
  async describe(): Promise<TensorType> {
    const { dtype, shape } = this.#type ?? typeOf((await this.#peek(0)).info);
    return { dtype, shape: [...shape] };
  }

  /** Waits for the session's queued work, and returns the elements, row-major. */
  read(): Promise<Values> {
    // A large tensor takes a second request, and its owner may free it in between.
    return this.whileHeld(async (tensor) => {
      const { info, data } = await this.#peek(MAX_REPLY_BYTES);
      const whole = data.length === info.size;
      const bytes = whole ? data : await this.connection.readTensor(tensor, info.size);
      return decode(nameOf(info.dtype), bytes);
    });
  }

  /** The same memory, for a kernel. */
  async toBuffer(): Promise<DeviceBuffer> {
    const { dtype, shape } = await this.describe();
    if (dtype === "string" || dtype === "resource") {
      throw new ArgumentError(`a tensor of ${dtype} cannot be a buffer`);
    }
    const tensor = this.number;
    const buffer = this.connection.newNumber("buffer");
    this.connection.enqueue({ tensorBuffer: { buffer, tensor } });
    return new DeviceBuffer(this.connection, buffer, dtype, elementCount(shape));
  }

  async #peek(maxSize: number): Promise<{ info: TensorInfo; data: Uint8Array }> {
    const tensorRead = { tensor: this.number, maxSize };
    const { tensors, data } = await this.connection.request({ tensorRead });
    this.#type = typeOf(tensors[0]);
    return { info: tensors[0], data };
  }
}
