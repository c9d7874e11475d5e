// How a checkpoint names objects, and how they become JavaScript's again.
import { DeviceBuffer } from "./buffer";
import type { Connection } from "./connection";
import { dtypeNamed, elementSize, nameOf, type NumericDtype } from "./dtypes";
import { ArgumentError, NotFoundError } from "./errors";
import type { NamedObject } from "./gen/farshore/v1/checkpoint_service";
import type { Init } from "./messages";
import { Model } from "./model";
import { Program } from "./program";
import { Tensor } from "./tensor";

export type Saved = DeviceBuffer | Program | Tensor | Model;

export function describeSaved(object: Saved, connection: Connection): Init<NamedObject> {
  const named = { [object.kind]: object.numberIn(connection) };
  if (!(object instanceof DeviceBuffer)) return named;
  const { byteLength, dtype, shape } = object;
  return { ...named, offset: 0, size: byteLength, dtype: dtypeNamed(dtype), shape: [...shape] };
}

/** The named objects of the checkpoint that a session resumed. */
export class SavedObjects {
  readonly #connection: Connection;
  readonly #objects: Map<string, NamedObject>;
  readonly #taken = new Map<string, Promise<Saved>>();
  /** For each saved buffer, how many of its names have no view yet. */
  readonly #namesLeft = new Map<number, number>();

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#objects = new Map(Object.entries(connection.checkpoint?.objects ?? {}));
    for (const { buffer } of this.#objects.values()) {
      if (buffer) this.#namesLeft.set(buffer, (this.#namesLeft.get(buffer) ?? 0) + 1);
    }
  }

  async take(name: string): Promise<Saved> {
    const named = this.#objects.get(name);
    if (!named) {
      const known = [...this.#objects.keys()].join(", ") || "none";
      throw new NotFoundError(`there is no object "${name}" to take; there are ${known}`);
    }
    // Any other object with two names must have one owner, or it would be freed twice.
    const key = JSON.stringify(named.buffer ? name : [named.program, named.tensor, named.model]);
    const taken = this.#taken.get(key) ?? this.#resume(named);
    this.#taken.set(key, taken);
    try {
      return await taken;
    } catch (error) {
      // The error may be that of earlier work, so another try can succeed.
      if (this.#taken.get(key) === taken) this.#taken.delete(key);
      throw error;
    }
  }

  async #resume(named: NamedObject): Promise<Saved> {
    if (named.program) return new Program(this.#connection, named.program);
    if (named.tensor) return new Tensor(this.#connection, named.tensor);
    if (named.model) return Model.resume(this.#connection, named.model);
    if (named.buffer) return this.#viewOf(named.buffer, named);
    throw new ArgumentError("a graph can only be used through the connection");
  }

  /** Each name gets a view, so the memory lives until the last of them is freed. */
  async #viewOf(parent: number, named: NamedObject): Promise<DeviceBuffer> {
    const connection = this.#connection;
    const buffer = connection.newNumber("buffer");
    await connection.request(
      { bufferView: { buffer, parent, offset: named.offset, size: named.size } },
      { makes: { kind: "buffer", numbers: [buffer] } },
    );
    const left = (this.#namesLeft.get(parent) ?? 0) - 1;
    this.#namesLeft.set(parent, left);
    if (left === 0) connection.free("buffer", parent);
    if (!named.dtype) return new DeviceBuffer(connection, buffer, "uint8", named.size);
    const dtype = nameOf(named.dtype) as NumericDtype;
    const length = named.size / elementSize(dtype);
    return new DeviceBuffer(connection, buffer, dtype, length, { shape: named.shape });
  }
}
