// The numbers that a session gives its objects.
import { ResourceExhaustedError } from "./errors";
import type { Checkpoint, Init, Op } from "./messages";

export type Kind = "buffer" | "program" | "graph" | "tensor" | "timer" | "model";

export const FREE_OPS: Record<Kind, (number: number) => Init<Op>> = {
  buffer: (buffer) => ({ bufferFree: { buffer } }),
  program: (program) => ({ programFree: { program } }),
  graph: (graph) => ({ graphFree: { graph } }),
  tensor: (tensor) => ({ tensorRelease: { tensor, force: true } }),
  timer: (timer) => ({ timerStop: { timer } }),
  model: (model) => ({ modelFree: { model } }),
};

const HIGHEST_NUMBER = 2 ** 32 - 1;

export class NumberPool {
  readonly #highest: Record<Kind, number>;
  readonly #spare: Record<Kind, number[]> = {
    buffer: [],
    program: [],
    graph: [],
    tensor: [],
    timer: [],
    model: [],
  };
  #retired: [Kind, number][] = [];

  constructor(resumed: Checkpoint | undefined) {
    this.#highest = {
      buffer: resumed?.highestBuffer ?? 0,
      program: resumed?.highestProgram ?? 0,
      graph: resumed?.highestGraph ?? 0,
      tensor: resumed?.highestTensor ?? 0,
      timer: resumed?.highestTimer ?? 0,
      model: resumed?.highestModel ?? 0,
    };
  }

  take(kind: Kind): number {
    const spare = this.#spare[kind].pop();
    if (spare !== undefined) return spare;
    if (this.#highest[kind] === HIGHEST_NUMBER) {
      throw new ResourceExhaustedError(`the session has used up its ${kind} numbers`);
    }
    return ++this.#highest[kind];
  }

  /** Makes a number reusable after the next `recycle`. */
  retire(kind: Kind, number: number): void {
    this.#retired.push([kind, number]);
  }

  /** Call this between batches, so that a number means one object throughout a batch. */
  recycle(): void {
    for (const [kind, number] of this.#retired) this.#spare[kind].push(number);
    this.#retired = [];
  }
}
