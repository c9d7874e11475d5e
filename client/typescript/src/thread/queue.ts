import type { Chunks } from "../blob";
import { uploadMissing } from "../blob-store";
import { concat } from "../bytes";
import { errorOfBatch, SessionEndedError, toPlainError } from "../errors";
import {
  type BatchError,
  ErrorReason,
  OpResult,
  SubmitRequest,
  type SubmitResponse,
} from "../gen/farshore/v1/batch";
import { type Init, MIB, type Op, toDuration, toSeconds } from "../messages";
import * as bulk from "./bulk";
import { Pipe, type PipeListener } from "./pipe";
import type { Batch, Reply } from "./protocol";
import type { Route } from "./route";
import { Unmade } from "./unmade";

const WINDOW_BATCHES = 32;
const MAX_BATCH_OPS = 65_536;
const MAX_TIMEOUT_SECONDS = 24 * 3600;
// A batch's timeout covers its bulk copy, so it grows by this rate.
const SLOWEST_BYTES_PER_SECOND = MIB;

export type Answer = (outcome: Omit<Reply, "id">) => void;

interface Work extends Batch {
  /** Set while a caller waits. */
  answer?: Answer;
  /** It has no operation on an unmade object's references. */
  screened?: boolean;
  /** The work starts at the operation that gave this error. */
  error?: BatchError;
  downloaded?: Uint8Array;
}

const opsOf = (work: Work) => SubmitRequest.decode(work.ops).ops;

function encoded(ops: Init<Op>[]): Pick<Batch, "ops" | "count"> {
  return { ops: SubmitRequest.encode(SubmitRequest.create({ ops })).finish(), count: ops.length };
}

/**
 * Runs a session's batches, pipelined, and sorts out their errors.
 *
 * When an operation fails, all before it have run. The rest of its epoch is dropped, and
 * each caller who waits there gets the error. Dropped frees run with the next epoch.
 */
export class BatchQueue implements PipeListener {
  readonly #pipe: Pipe;
  readonly #unmade = new Unmade();
  #waiting: Work[] = [];
  #sent: Work[] = [];
  /** A batch that failed and those skipped behind it, until all that were sent are answered. */
  #unrun: Work[] = [];
  #failure?: { epoch: number; error: Error; frees: Op[] };
  #ended?: { error: unknown };
  /** What ended the session, until a caller has been told. */
  #untold?: Error;
  #uploadingBlobs = false;
  #acknowledged = 0;
  #lastBulkId = 0;
  #bulkCopies = Promise.resolve();

  constructor(
    private readonly route: Route,
    private readonly timeout: number,
  ) {
    this.#pipe = new Pipe(route, this);
  }

  add(batch: Batch, answer?: Answer): void {
    if (this.#ended) {
      answer?.({ error: toPlainError(this.#untold ?? this.#ended.error) });
      if (answer) this.#untold = undefined;
      return;
    }
    this.#waiting.push({ ...batch, answer });
    this.#advance();
  }

  replied({ sequence, results, error }: SubmitResponse): void {
    const work = this.#sent[0];
    if (error && (!error.sessionAlive || error.reason === ErrorReason.OUT_OF_SEQUENCE)) {
      const cause = errorOfBatch(error);
      if (!this.#unfinished().some(({ answer }) => answer)) this.#untold = cause;
      this.stalled(cause);
      return this.ended(new SessionEndedError(`the session has ended: ${error.message}`));
    }
    this.#sent.shift();
    if (error) {
      this.#unrun.push(...(this.#unrun.length > 0 ? [work] : this.#splitAt(error, work)));
    } else {
      const result = results.find(({ op }) => op === work.count - 1) ?? OpResult.create();
      // A copy, since a view would take the whole reply along.
      const value = { ...result, data: work.downloaded ?? new Uint8Array(result.data) };
      const deviceSeconds = work.allTimes && results.map((each) => toSeconds(each.deviceTime) ?? 0);
      work.answer?.({ value: deviceSeconds ? { ...value, deviceSeconds } : value });
    }
    if (!error || this.#sent.length === 0) {
      this.#acknowledged = sequence;
      this.#waiting.unshift(...this.#unrun.splice(0));
    }
    this.#advance();
  }

  /** Gives `error` to all who wait. Their work stays queued. */
  stalled(error: unknown): void {
    for (const work of this.#unfinished()) {
      work.answer?.({ error: toPlainError(error) });
      work.answer = undefined;
    }
  }

  ended(error: unknown): void {
    this.#ended ??= { error };
    this.stalled(error);
    this.#waiting = [];
    this.#sent = [];
    this.#unrun = [];
    this.#pipe.close();
  }

  #unfinished(): Work[] {
    return [...this.#unrun, ...this.#sent, ...this.#waiting];
  }

  /** What is left of a failed batch: operations that may run, and then those that may not. */
  #splitAt(error: BatchError, work: Work): Work[] {
    const ops = opsOf(work);
    const guilty = Math.max(error.op ?? 0, error.completedOps);
    // The server refuses a batch whole, for a fault in any operation.
    const innocent = ops.slice(error.completedOps, guilty);
    const rest = { ...work, ...encoded(ops.slice(guilty)), error };
    if (innocent.length === 0) return [rest];
    return [{ epoch: work.epoch, screened: true, ...encoded(innocent) }, rest];
  }

  #advance(): void {
    while (this.#waiting.length > 0 && this.#unrun.length === 0 && !this.#uploadingBlobs) {
      const work = this.#waiting[0];
      if (this.#failure?.epoch === work.epoch) {
        this.#waiting.shift();
        this.#failure.frees.push(...this.#unmade.drop(opsOf(work)));
        work.answer?.({ error: toPlainError(this.#failure.error), failedEpoch: work.epoch });
      } else if (this.#failure) {
        this.#resume(work.epoch, this.#failure.frees);
      } else if (this.#sent.length >= (work.error ? 1 : WINDOW_BATCHES)) {
        return;
      } else if (work.error?.reason === ErrorReason.MISSING_BLOBS && work.chunks) {
        void this.#supplyBlobs(work, work.chunks, work.error);
      } else if (work.error) {
        this.#fail(work, work.error);
      } else {
        this.#waiting.shift();
        this.#send(work);
      }
    }
  }

  #fail(work: Work, cause: BatchError): void {
    const error = errorOfBatch(cause);
    if (cause.reason === ErrorReason.UNKNOWN_HANDLE && !this.#unmade.empty) {
      error.message += " (an earlier error may have kept it from being made)";
    }
    // If the fault is in a free, keeping that would repeat the error.
    const ops = opsOf(work);
    if (cause.op !== undefined) for (const op of ops.splice(0, 1)) this.#unmade.note(op);
    Object.assign(work, encoded(ops));
    this.#failure = { epoch: work.epoch, error, frees: [] };
  }

  #resume(epoch: number, frees: Op[]): void {
    this.#failure = undefined;
    while (frees.length > 0) {
      this.#waiting.unshift({ epoch, screened: true, ...encoded(frees.splice(-MAX_BATCH_OPS)) });
    }
  }

  /** Uploads what `work` missed, and gives it one more try. */
  async #supplyBlobs(work: Work, chunks: Chunks, error: BatchError): Promise<void> {
    this.#uploadingBlobs = true;
    work.chunks = undefined;
    try {
      await uploadMissing(this.route.scheduler, chunks);
      work.error = undefined;
    } catch (cause) {
      error.message = `could not upload blobs: ${toPlainError(cause).message}`;
    }
    this.#uploadingBlobs = false;
    this.#advance();
  }

  #send(work: Work): void {
    if (!work.screened && !this.#unmade.empty) {
      Object.assign(work, encoded(opsOf(work).filter((op) => !this.#unmade.absorb(op))));
    }
    work.screened = true;
    const copy = this.#startBulkCopy(work);
    const bulkBytes = work.upload?.data.length ?? work.download?.size ?? 0;
    const seconds = this.timeout + bulkBytes / SLOWEST_BYTES_PER_SECOND;
    this.#sent.push(work);
    this.#pipe.send(copy ? concat([work.ops, encoded([copy]).ops]) : work.ops, {
      acknowledged: this.#acknowledged,
      timeout: toDuration(Math.min(seconds, MAX_TIMEOUT_SECONDS)),
      exclusive: work.exclusive,
    });
  }

  /** Returns its operation. An id is used up with its batch, so each try takes a new one. */
  #startBulkCopy(work: Work): Init<Op> | undefined {
    const start = (move: (id: number) => Promise<void>) => {
      const id = ++this.#lastBulkId;
      this.#bulkCopies = this.#bulkCopies
        .then(() => move(id))
        .catch((error: unknown) => {
          // If the session has ended, its reply says better why.
          if (!(error instanceof SessionEndedError)) this.ended(error);
        });
      return id;
    };
    if (work.upload) {
      const { copy, data } = work.upload;
      const id = start((id) => bulk.upload(this.route, id, data));
      return { copyIn: { ...copy, size: data.length, bulk: id } };
    }
    if (work.download) {
      const into = (work.downloaded = new Uint8Array(work.download.size));
      const id = start((id) => bulk.download(this.route, id, into));
      return { copyOut: { ...work.download, bulk: id } };
    }
    return undefined;
  }
}
