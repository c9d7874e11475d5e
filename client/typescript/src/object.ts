import type { Connection } from "./connection";
import { ArgumentError } from "./errors";
import type { Kind } from "./numbers";

const unreachable = new FinalizationRegistry<() => void>((free) => free());

// Defined outside the class, so that the closure cannot keep the object alive.
const freeing = (connection: Connection, kind: Kind, number: number) => () =>
  connection.free(kind, number);

/**
 * An object of a session. `free` or `using` frees it. So does the garbage collector, though
 * late, since it knows nothing of the device's memory.
 */
export abstract class DeviceObject {
  readonly #number: number;
  #freed = false;
  #holds = 1;

  /** @internal */
  constructor(
    /** @internal */ readonly connection: Connection,
    /** @internal */ readonly kind: Kind,
    number: number,
  ) {
    this.#number = number;
    unreachable.register(this, freeing(connection, kind, number), this);
  }

  /** The object's number in the contract's operations, for use with Session.connection. */
  get number(): number {
    if (this.#freed) throw new ArgumentError(`the ${this.kind} has been freed`);
    return this.#number;
  }

  /** @internal */
  numberIn(connection: Connection): number {
    if (connection !== this.connection) {
      throw new ArgumentError(`the ${this.kind} belongs to another session`);
    }
    return this.number;
  }

  /** Work that is queued already still sees the object. A second call does nothing. */
  free(): void {
    if (this.#freed) return;
    this.#freed = true;
    unreachable.unregister(this);
    this.#dropHold();
  }

  /** @internal Puts off any freeing until `use` is done. */
  protected async whileHeld<T>(use: (number: number) => Promise<T>): Promise<T> {
    const { number } = this;
    this.#holds++;
    try {
      return await use(number);
    } finally {
      this.#dropHold();
    }
  }

  #dropHold(): void {
    if (--this.#holds === 0) this.connection.free(this.kind, this.#number);
  }

  [Symbol.dispose](): void {
    this.free();
  }
}
