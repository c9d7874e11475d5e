// Builds TensorFlow.js's kernels out of the worker's operations.

import {
  backend_util,
  upcastType,
  util,
  type DataType,
  type TensorInfo,
} from "@tensorflow/tfjs-core";

import type { Attr } from "../messages";
import type { DataId, Store } from "./store";
import { conformed, type Numbers } from "./values";

/** A kernel's inputs, by their names. */
export type Inputs<Needed extends string, Optional extends string = never> = Record<
  Needed,
  TensorInfo
> &
  Partial<Record<Optional, TensorInfo>>;

/** An operation's attributes. A dtype goes by its name, and what is undefined is left out. */
export type Attrs = Record<string, number | number[] | boolean | string | undefined>;

export type Outputs = TensorInfo | TensorInfo[];

/** One of TensorFlow.js's kernels, in the worker's operations. Each declares what it takes. */
export type Composition = (on: Composer, inputs: never, attrs: never) => Outputs;

export type Compositions = Record<string, Composition>;

type Spec = Pick<TensorInfo, "shape" | "dtype">;

/** A composition does not cover a call. The CPU kernel then computes it, or says what is wrong. */
export class Unsupported extends Error {}

// The worker's limits.
const MAX_RANK = 8;
const MAX_OPERANDS = 4096;

function attrOf(value: NonNullable<Attrs[string]>): Attr {
  if (typeof value === "string") return { s: value };
  if (typeof value === "boolean") return { b: value };
  if (typeof value !== "number") return { ints: { values: value } };
  return Number.isSafeInteger(value) && !Object.is(value, -0) ? { i: value } : { f: value };
}

function encoded(attrs: Attrs): Record<string, Attr> {
  const result: Record<string, Attr> = {};
  for (const [name, value] of Object.entries(attrs))
    if (value != null) result[name] = attrOf(value);
  return result;
}

/**
 * Queues the operations of one kernel call. The worker's error for one would only come with
 * a later read, so a composition checks its operands and works out its results' shapes itself.
 */
export class Composer {
  readonly #store: Store;
  readonly #made: DataId[] = [];

  /**
   * Gives the caller a reference to each output of `compose`. All else that it made is released
   * at once, which lets the worker fuse it away.
   */
  static run<T extends Outputs>(store: Store, compose: (on: Composer) => T): T {
    const on = new Composer(store);
    // Return a new TensorInfo: the engine would treat a returned input as already tracked.
    const handOver = ({ dataId, shape, dtype }: TensorInfo) => {
      store.retain(dataId);
      return { dataId, shape, dtype };
    };
    try {
      const outputs = compose(on);
      return (Array.isArray(outputs) ? outputs.map(handOver) : handOver(outputs)) as T;
    } finally {
      on.#releaseAll();
    }
  }

  /** Lends `use` the session's numbers for `tensors`, each in its own shape. */
  static borrow<T>(store: Store, tensors: TensorInfo[], use: (numbers: number[]) => T): T {
    const on = new Composer(store);
    try {
      return use(tensors.map((x) => on.#numberOf(x)));
    } finally {
      on.#releaseAll();
    }
  }

  private constructor(store: Store) {
    this.#store = store;
  }

  decline(): never {
    throw new Unsupported("the device has no kernel for these inputs");
  }

  require(condition: boolean): void {
    if (!condition) this.decline();
  }

  has(feature: string): boolean {
    return this.#store.connection.device.features.includes(feature);
  }

  /** The values of `x`, if the host has them. */
  known(x: TensorInfo): Numbers | undefined {
    return this.#store.known(x.dataId) as Numbers | undefined;
  }

  constant(values: Float32Array | Int32Array, shape: number[]): TensorInfo {
    const dtype = values instanceof Int32Array ? "int32" : "float32";
    return this.#own(this.#store.addValues(values, dtype), { shape, dtype });
  }

  /** An operation whose one output has `shape` and `dtype`. */
  run(
    name: string,
    inputs: TensorInfo[],
    attrs: Attrs,
    shape: number[],
    dtype: DataType,
  ): TensorInfo {
    return this.runMany(name, inputs, attrs, [{ shape, dtype }])[0];
  }

  runMany(name: string, inputs: TensorInfo[], attrs: Attrs, outputs: Spec[]): TensorInfo[] {
    this.require(Math.max(inputs.length, outputs.length) <= MAX_OPERANDS);
    this.require(inputs.every(fitsDevice) && outputs.every(fitsDevice));
    if (outputs.every(({ shape }) => shape.includes(0))) {
      return outputs.map((spec) => {
        const nothing = conformed(undefined, spec.shape, spec.dtype);
        return this.#own(this.#store.addValues(nothing, spec.dtype), spec);
      });
    }
    const numbers = inputs.map((input) => this.#numberOf(input));
    return this.#enqueue(name, numbers, attrs, outputs);
  }

  /**
   * An element-wise operation, whose operands broadcast. One of the last two may be a number.
   * The result has `dtype`, or else the highest of the tensors'.
   */
  map(
    name: string,
    operands: (TensorInfo | number)[],
    dtype?: DataType,
    attrs?: Attrs,
  ): TensorInfo {
    const given = operands.filter((operand) => typeof operand !== "number");
    const shape = given.map((x) => x.shape).reduce(backend_util.assertAndGetBroadcastShape);
    dtype ??= given.map((x) => x.dtype).reduce(upcastType);
    if (operands.length === 1) return this.run(name, given, { ...attrs, dtype }, shape, dtype);

    const [first, second] = operands.slice(-2);
    const y = this.#inlined(second, first);
    const x = this.#inlined(first, y);
    const inputs = [...operands.slice(0, -2), x, y].filter(
      (operand) => typeof operand !== "number",
    );
    const numberIn = (operand: TensorInfo | number) =>
      typeof operand === "number" ? operand : undefined;
    return this.run(
      name,
      inputs,
      { ...attrs, x: numberIn(x), y: numberIn(y), dtype },
      shape,
      dtype,
    );
  }

  /** The session's number for `x` in its own shape, until the composition ends. */
  #numberOf(x: TensorInfo): number {
    const { number, shape } = this.#store.remote(x);
    if (util.arraysEqual(shape, x.shape)) return number;
    return this.#numberOf(this.#enqueue("Reshape", [number], { shape: x.shape }, [x])[0]);
  }

  /** A scalar of the host goes as an attribute, if that cannot change the operation's dtype. */
  #inlined(operand: TensorInfo | number, other: TensorInfo | number): TensorInfo | number {
    if (typeof operand === "number" || typeof other === "number") return operand;
    const plain = operand.dtype === "float32" || operand.dtype === "int32";
    if (!plain || operand.shape.length > 0 || operand.dtype !== other.dtype) return operand;
    return this.known(operand)?.[0] ?? operand;
  }

  #enqueue(name: string, inputs: number[], attrs: Attrs, specs: Spec[]): TensorInfo[] {
    const { connection } = this.#store;
    const outputs = specs.map(() => connection.newNumber("tensor"));
    connection.enqueue({ tensorOp: { name, inputs, outputs, attrs: encoded(attrs) } });
    return specs.map((spec, i) => {
      const remote = { number: outputs[i], shape: spec.shape };
      return this.#own(this.#store.addRemote(remote, spec.dtype), spec);
    });
  }

  #releaseAll(): void {
    for (const dataId of this.#made) this.#store.release(dataId);
  }

  #own(dataId: DataId, { shape, dtype }: Spec): TensorInfo {
    this.#made.push(dataId);
    return { dataId, shape, dtype };
  }
}

function fitsDevice({ shape, dtype }: Spec): boolean {
  const isSize = (size: number) => Number.isInteger(size) && size >= 0;
  return dtype !== "string" && shape.length <= MAX_RANK && shape.every(isSize);
}
