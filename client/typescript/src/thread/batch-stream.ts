import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { status } from "@grpc/grpc-js";
import { UnavailableError } from "../errors";
import { SubmitRequest, type SubmitResponse } from "../gen/farshore/v1/batch";
import type { StreamResponse } from "../gen/farshore/v1/device_service";
import type { Init } from "../messages";
import { Backoff, type CallFailure, type Channel, type Endpoint } from "../rpc";
import type { Route } from "./route";

// A stream that was connected this long resets the backoff, even if it carried no reply.
const HEALTHY_STREAM_MS = 5000;
const STREAM_REQUEST_BATCH_FIELD = 1;

export interface BatchStreamListener {
  /** Once for each batch, in order. */
  replied(reply: SubmitResponse): void;
  /** The client's patience has run out. The stream keeps reconnecting all the same. */
  stalled(error: UnavailableError): void;
  /** No more replies will come. */
  ended(error: unknown): void;
}

/** Carries a session's batches to its server, in order and exactly once. */
export class BatchStream {
  readonly #unanswered: Uint8Array[] = [];
  readonly #backoff: Backoff;
  #stream?: { call: ReturnType<Channel["openStream"]>; path: Endpoint };
  #reconnecting = false;
  #sequence = 0;

  constructor(
    private readonly route: Route,
    private readonly listener: BatchStreamListener,
  ) {
    this.#backoff = new Backoff(route.scheduler.patience);
  }

  /** `ops` is an encoded SubmitRequest with only operations. `rest` has its other fields. */
  send(ops: Uint8Array, rest: Init<SubmitRequest>): void {
    const header = SubmitRequest.create({ ...rest, sequence: ++this.#sequence });
    const writer = new BinaryWriter().tag(STREAM_REQUEST_BATCH_FIELD, WireType.LengthDelimited);
    const message = SubmitRequest.encode(header, writer.fork()).raw(ops).join().finish();
    if (this.#unanswered.length === 0 && this.#stream?.path !== this.route.path) this.#disconnect();
    this.#unanswered.push(message);
    if (this.#stream) this.#stream.call.write(message);
    else this.#connect();
  }

  close(): void {
    this.#unanswered.length = 0;
    this.#disconnect();
  }

  #disconnect(): void {
    const stream = this.#stream;
    this.#stream = undefined;
    stream?.call.cancel();
  }

  #connect(): void {
    if (this.#reconnecting || this.#unanswered.length === 0) return;
    const { path } = this.route;
    const call = path.control.openStream();
    const openedAt = performance.now();
    const isCurrent = () => this.#stream?.call === call;
    this.#stream = { call, path };
    call.on("data", ({ reply }: StreamResponse) => {
      if (!isCurrent() || !reply) return;
      this.#unanswered.shift();
      this.#backoff.reset();
      this.listener.replied(reply);
    });
    // The "status" event, which follows, has the same information.
    call.on("error", () => undefined);
    call.on("status", (failure: CallFailure) => {
      if (!isCurrent()) return;
      this.#stream = undefined;
      if (path.control.connectedSince(openedAt) > HEALTHY_STREAM_MS) this.#backoff.reset();
      const code = failure.code === status.OK ? status.UNAVAILABLE : failure.code;
      void this.#reconnect(path, { code, details: failure.details });
    });
    for (const message of this.#unanswered) call.write(message);
  }

  async #reconnect(path: Endpoint, failure: CallFailure): Promise<void> {
    // An idle session finds out what happened with its next batch.
    if (this.#unanswered.length === 0) return;
    this.#reconnecting = true;
    try {
      await this.route.recover(path, failure, this.#backoff);
    } catch (error) {
      if (!(error instanceof UnavailableError)) {
        this.listener.ended(error);
        return;
      }
      this.#backoff.reset();
      this.listener.stalled(error);
    }
    this.#reconnecting = false;
    this.#connect();
  }
}
