// Where each tensor's data is: on the host, on the device, or on both.

import {
  DataStorage,
  engine,
  type DataType,
  type KernelBackend,
  type TensorInfo,
} from "@tensorflow/tfjs-core";

import type { Connection } from "../connection";
import { byteSizeOf, fromWire, toWire, WIRE_DTYPES, type Values } from "./values";

export type DataId = TensorInfo["dataId"];

/** A tensor of the session. Others of the same data may differ from it in shape. */
export interface Remote {
  number: number;
  shape: number[];
}

/** An entry has `values`, `remote` or both. Data never changes, so neither goes stale. */
interface Entry {
  dtype: DataType;
  references: number;
  values?: Values;
  remote?: Remote;
  reading?: Promise<Values>;
}

/** Data moves only when it is needed on the other side, and is then kept on both. */
export class Store {
  readonly #entries: DataStorage<Entry>;
  readonly #resident = new Map<Entry, Remote>();

  constructor(
    backend: KernelBackend,
    readonly connection: Connection,
  ) {
    // Asked for another backend's data, DataStorage has the engine move the data here.
    this.#entries = new DataStorage(backend, engine());
  }

  get size(): number {
    return this.#entries.numDataIds();
  }

  get deviceUse(): { tensors: number; bytes: number } {
    let bytes = 0;
    for (const [{ dtype }, { shape }] of this.#resident) bytes += byteSizeOf(shape, dtype);
    return { tensors: this.#resident.size, bytes };
  }

  addValues(values: Values, dtype: DataType, dataId: DataId = {}, references = 1): DataId {
    this.#entries.set(dataId, { dtype, references, values, remote: undefined, reading: undefined });
    return dataId;
  }

  /** Takes over a tensor of the session. */
  addRemote(remote: Remote, dtype: DataType): DataId {
    const dataId = {};
    const entry = { dtype, references: 1, values: undefined, remote, reading: undefined };
    this.#entries.set(dataId, entry);
    this.#resident.set(entry, remote);
    return dataId;
  }

  references(dataId: DataId): number {
    return this.#entries.has(dataId) ? this.#entries.get(dataId).references : 0;
  }

  retain(dataId: DataId): void {
    this.#entries.get(dataId).references++;
  }

  /** Returns whether the data is gone. */
  release(dataId: DataId, force = false): boolean {
    if (!this.#entries.has(dataId)) return true;
    const entry = this.#entries.get(dataId);
    if (--entry.references > 0 && !force) return false;
    this.#evict(entry);
    this.#entries.delete(dataId);
    return true;
  }

  /** Frees all that is on the device. */
  clear(): void {
    for (const entry of this.#resident.keys()) this.#evict(entry);
  }

  /** The values, if the host has them. */
  known(dataId: DataId): Values | undefined {
    return this.#entries.get(dataId).values;
  }

  isOnDevice(dataId: DataId): boolean {
    return this.#entries.get(dataId).remote !== undefined;
  }

  /** Queues an upload if the device lacks the data. */
  remote({ dataId, shape }: TensorInfo): Remote {
    const entry = this.#entries.get(dataId);
    if (entry.remote) return entry.remote;
    const bytes = toWire(this.readSync(dataId));
    const remote = { number: this.connection.newNumber("tensor"), shape };
    this.connection.createTensor(remote.number, WIRE_DTYPES[entry.dtype], shape, bytes);
    this.#resident.set(entry, remote);
    return (entry.remote = remote);
  }

  async read(dataId: DataId): Promise<Values> {
    const entry = this.#entries.get(dataId);
    return entry.values ?? (entry.reading ??= this.#download(entry));
  }

  readSync(dataId: DataId): Values {
    const entry = this.#entries.get(dataId);
    if (entry.values) return entry.values;
    const bytes = this.waitSync(() => this.connection.readTensorSync(...extentOf(entry)));
    return (entry.values = fromWire(bytes, entry.dtype));
  }

  /** Every request on the connection goes through this or `waitSync`, to notice a failure. */
  async wait<T>(request: Promise<T>): Promise<T> {
    try {
      return await request;
    } catch (error) {
      this.#invalidateUploads();
      throw error;
    }
  }

  waitSync<T>(request: () => T): T {
    try {
      return request();
    } catch (error) {
      this.#invalidateUploads();
      throw error;
    }
  }

  /** A failure drops the operations behind it, so what the host has is uploaded anew. */
  #invalidateUploads(): void {
    for (const entry of this.#resident.keys()) if (entry.values) this.#evict(entry);
  }

  async #download(entry: Entry): Promise<Values> {
    try {
      const bytes = await this.wait(this.connection.readTensor(...extentOf(entry)));
      return (entry.values ??= fromWire(bytes, entry.dtype));
    } finally {
      entry.reading = undefined;
    }
  }

  #evict(entry: Entry): void {
    if (!entry.remote) return;
    this.connection.free("tensor", entry.remote.number);
    this.#resident.delete(entry);
    entry.remote = undefined;
  }
}

function extentOf({ remote, dtype }: Entry): [tensor: number, bytes: number] {
  if (!remote) throw new Error("the tensor's data went with its backend, which was disposed of");
  return [remote.number, byteSizeOf(remote.shape, dtype)];
}
