import { status } from "@grpc/grpc-js";
import { SessionEndedError } from "../errors";
import type { LocateSessionResponse, OpenSessionResponse } from "../gen/farshore/v1/device_service";
import { toDuration } from "../messages";
import { asCallFailure, Backoff, type CallFailure, type Endpoint, type Scheduler } from "../rpc";

// How long a firewall that drops packets delays the opening of a session.
const PROBE_SECONDS = 0.75;
const CLOSE_SECONDS = 5;

const isMoved = (failure: CallFailure) => failure.details.startsWith("MOVED");

/** Chooses a session's path: direct to its worker if reachable, else the scheduler's relay. */
export class Route {
  readonly sessionId: string;
  path: Endpoint;
  #worker?: Endpoint;
  #closed = false;

  constructor(
    readonly scheduler: Scheduler,
    opened: OpenSessionResponse,
    private readonly mayGoDirect: boolean,
  ) {
    this.sessionId = opened.sessionId;
    this.path = scheduler;
    this.#setWorker(opened);
  }

  get direct(): boolean {
    return this.path !== this.scheduler;
  }

  /** Takes the direct path if the worker answers. */
  async probe(): Promise<void> {
    const worker = this.#worker;
    if (!worker || this.direct || this.#closed) return;
    try {
      await worker.control.call("getSession", { sessionId: this.sessionId }, PROBE_SECONDS);
      if (worker === this.#worker) this.path = worker;
    } catch (error) {
      asCallFailure(error);
    }
  }

  /** Like `probe`, but asks where the session is first: the relay hides a move. */
  async rediscoverWorker(): Promise<void> {
    if (!this.#worker || this.direct || this.#closed) return;
    if (!(await this.#locate())) await this.probe();
  }

  /** Tries until a server answers. `attempt` must be safe to repeat. */
  async retry<T>(attempt: (path: Endpoint) => Promise<T>, patience: number): Promise<T> {
    const backoff = new Backoff(patience);
    for (;;) {
      this.#checkOpen();
      const path = this.path;
      try {
        return await attempt(path);
      } catch (error) {
        await this.recover(path, asCallFailure(error), backoff);
      }
    }
  }

  /** Resolves when a failed call can be made again, or rejects with its error. */
  async recover(path: Endpoint, failure: CallFailure, backoff: Backoff): Promise<void> {
    this.#checkOpen();
    const wasDirect = path !== this.scheduler;
    if (wasDirect || isMoved(failure)) {
      // Trust only the scheduler's answer: from this machine, the worker's address may lead
      // to some other server.
      if (this.path === path) this.path = this.scheduler;
      const moved = await this.#locate();
      if (moved) backoff.reset();
      if (moved || wasDirect) return;
    }
    if (failure.code === status.NOT_FOUND || failure.code === status.FAILED_PRECONDITION) {
      throw new SessionEndedError(failure.details);
    }
    await backoff.pauseOrThrow(failure, path);
  }

  /** Ends the session on the server, if one can be reached. */
  async close(): Promise<void> {
    this.#closed = true;
    // Try the scheduler first, so that it can reassign the device at once.
    const paths = this.#worker ? [this.scheduler, this.#worker] : [this.scheduler];
    for (const { control } of paths) {
      try {
        await control.call("closeSession", { sessionId: this.sessionId }, CLOSE_SECONDS);
        break;
      } catch (error) {
        asCallFailure(error);
      }
    }
    for (const path of paths) path.close();
  }

  #checkOpen(): void {
    if (this.#closed) throw new SessionEndedError("the session has ended: it was closed");
  }

  /** Asks the scheduler. Returns whether the session has moved, or is awaiting a worker. */
  async #locate(): Promise<boolean> {
    const request = { sessionId: this.sessionId, wait: toDuration(0.25) };
    try {
      const place = await this.scheduler.control.call("locateSession", request, 2);
      if (this.#closed || !this.#setWorker(place)) return false;
    } catch (error) {
      return isMoved(asCallFailure(error));
    }
    await this.probe();
    return true;
  }

  /** Returns whether this worker differs from the one known before. */
  #setWorker({ directAddress, directCredential }: LocateSessionResponse): boolean {
    const known = this.#worker?.credential === directCredential;
    if (known || !directAddress || !this.mayGoDirect) return false;
    this.#worker?.close();
    this.#worker = this.scheduler.worker(directAddress, directCredential);
    this.path = this.scheduler;
    return true;
  }
}
