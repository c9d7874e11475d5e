import * as tf from "@tensorflow/tfjs-core";

import type { Connection, ConnectOptions, OpInit } from "../connection";
import { ArgumentError } from "../errors";
import { toSeconds, type MemoryUse, type OpResult } from "../messages";
import { leaseSession, type Lease } from "./sessions";
import { Store, type DataId } from "./store";
import { conformed, type LooseValues, type Numbers, type Values } from "./values";

export interface BackendOptions extends ConnectOptions {
  /**
   * Inputs with fewer elements than this are computed on the host, if they are only there. 0 turns
   * that off. By default FARSHORE_CPU_THRESHOLD, or else 1000.
   */
  cpuThreshold?: number;
}

export interface FarshoreMemoryInfo {
  unreliable: boolean;
  /** The total size of the tensors on the device, by the client's count. */
  numBytesInGPU: number;
  numTensorsInGPU: number;
}

const DEFAULT_CPU_THRESHOLD = 1000;

function thresholdOf(option: number | undefined): number {
  const given = option ?? (process.env.FARSHORE_CPU_THRESHOLD || DEFAULT_CPU_THRESHOLD);
  if (/^\d+$/.test(String(given))) return Number(given);
  const source = option === undefined ? "FARSHORE_CPU_THRESHOLD" : "cpuThreshold";
  throw new ArgumentError(`${source} is "${given}", and has to be a whole number from 0 on`);
}

/** TensorFlow.js's tensors in one session. Kernels only queue operations: a read waits for them. */
export class FarshoreBackend extends tf.KernelBackend {
  readonly cpuThreshold: number;
  /** @internal */
  readonly store: Store;
  #lease?: Lease;
  #hostMs = 0;

  /** Blocks until the session is open. */
  constructor({ cpuThreshold, ...options }: BackendOptions = {}) {
    super();
    this.cpuThreshold = thresholdOf(cpuThreshold);
    this.#lease = leaseSession(options);
    this.store = new Store(this, this.#lease.connection);
  }

  /** The session, with its `device` and its count of `roundTrips`. */
  get connection(): Connection {
    return this.store.connection;
  }

  override write(values: LooseValues | undefined, shape: number[], dtype: tf.DataType): DataId {
    return this.store.addValues(conformed(values, shape, dtype), dtype);
  }

  override move(
    dataId: DataId,
    values: Values,
    shape: number[],
    dtype: tf.DataType,
    refCount: number,
  ): void {
    this.store.addValues(conformed(values, shape, dtype), dtype, dataId, refCount);
  }

  override read(dataId: DataId): Promise<Values> {
    return this.store.read(dataId);
  }

  override readSync(dataId: DataId): Values {
    return this.store.readSync(dataId);
  }

  override refCount(dataId: DataId): number {
    return this.store.references(dataId);
  }

  override incRef(dataId: DataId): void {
    this.store.retain(dataId);
  }

  /** Drops a reference, or with `force` all of them. Returns whether the data is gone. */
  override disposeData(dataId: DataId, force = false): boolean {
    return this.store.release(dataId, force);
  }

  override numDataIds(): number {
    return this.store.size;
  }

  /** Without `values`, it holds zeros. */
  makeTensorInfo(shape: number[], dtype: tf.DataType, values?: LooseValues): tf.TensorInfo {
    return { dataId: this.write(values, shape, dtype), shape, dtype };
  }

  makeOutput(values: LooseValues, shape: number[], dtype: tf.DataType): tf.Tensor {
    return tf.engine().makeTensorFromTensorInfo(this.makeTensorInfo(shape, dtype, values), this);
  }

  bufferSync<R extends tf.Rank, D extends tf.DataType>(x: tf.TensorInfo): tf.TensorBuffer<R, D> {
    const values = this.readSync(x.dataId);
    const decoded = Array.isArray(values) ? tf.backend_util.fromUint8ToStringArray(values) : values;
    return tf.buffer(x.shape as tf.ShapeMap[R], x.dtype as D, decoded as tf.DataTypeMap[D]);
  }

  disposeIntermediateTensorInfo({ dataId }: tf.TensorInfo): void {
    this.disposeData(dataId);
  }

  /** The coordinates of the true elements. This waits, since the shape depends on the data. */
  where(condition: tf.Tensor): tf.Tensor2D {
    if (condition.dtype === "complex64" || condition.dtype === "string") {
      throw new ArgumentError(`where does not support ${condition.dtype} tensors`);
    }
    return tf.kernel_impls.whereImpl(condition.shape, this.readSync(condition.dataId) as Numbers);
  }

  /** By the device's clock, or that of the kernels that ran on the host if they took longer. */
  override async time(work: () => void): Promise<tf.BackendTimingInfo> {
    const { connection } = this;
    const timer = connection.newNumber("timer");
    const hostMsBefore = this.#hostMs;
    connection.enqueue({ timerStart: { timer } });
    try {
      work();
    } catch (error) {
      connection.free("timer", timer);
      throw error;
    }
    const hostMs = this.#hostMs - hostMsBefore;
    const seconds = toSeconds((await this.#request({ timerStop: { timer } })).deviceTime);
    if (seconds === undefined) return { kernelMs: { error: "the session moved meanwhile" } };
    return { kernelMs: Math.max(1000 * seconds, hostMs) };
  }

  override memory(): FarshoreMemoryInfo {
    const { tensors, bytes } = this.store.deviceUse;
    return { unreliable: false, numBytesInGPU: bytes, numTensorsInGPU: tensors };
  }

  /** The worker's own count, once all that is queued has run. */
  async deviceMemory(): Promise<MemoryUse> {
    return (await this.#request({ memoryRead: {} })).memory as MemoryUse;
  }

  override floatPrecision(): 32 {
    return 32;
  }

  override dispose(): void {
    this.store.clear();
    this.#lease?.end();
    this.#lease = undefined;
  }

  /** Whether a kernel should rather run on the host than upload `inputs`. */
  shouldExecuteOnCPU(inputs: tf.TensorInfo[]): boolean {
    const isSmall = ({ shape }: tf.TensorInfo) => tf.util.sizeFromShape(shape) < this.cpuThreshold;
    return inputs.every(
      (x) => x.dtype !== "complex64" && isSmall(x) && !this.store.isOnDevice(x.dataId),
    );
  }

  /** Runs a kernel's work on the host, where `time` sees it. @internal */
  onHost<T>(work: () => T): T {
    const start = performance.now();
    const result = work();
    this.#hostMs += performance.now() - start;
    return result;
  }

  #request(op: OpInit): Promise<OpResult> {
    return this.store.wait(this.connection.request(op));
  }
}

/** Returns `backend`, by default the current one. Throws unless it is a FarshoreBackend. */
export function farshoreBackend(backend: object = tf.backend()): FarshoreBackend {
  if (backend instanceof FarshoreBackend) return backend;
  throw new ArgumentError(`this needs the backend "farshore", and not "${tf.getBackend()}"`);
}
