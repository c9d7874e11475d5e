import type { Chunks } from "../blob";
import { uploadMissing } from "../blob-upload";
import { concat } from "../bytes";
import { errorOfBatch, SessionEndedError, toPlainError, UnavailableError } from "../errors";
import {
  type BatchError,
  ErrorReason,
  OpResult,
  SubmitRequest,
  type SubmitResponse,
} from "../gen/farshore/v1/batch";
import { type Init, type Op, toDuration, toSeconds } from "../messages";
import { BulkCopier } from "./bulk";
import { BatchStream, type BatchStreamListener } from "./batch-stream";
import type { Batch, Reply } from "./protocol";
import type { Route } from "./route";

const WINDOW_BATCHES = 32;
const MAX_BATCH_OPS = 65_536;
// A full store can evict a blob again before its operation runs.
const MAX_BLOB_UPLOADS = 3;
const MAX_TIMEOUT_SECONDS = 24 * 3600;

export type Answer = (outcome: Omit<Reply, "id">) => void;

interface Work extends Batch {
  /** Set while a caller waits. */
  answer?: Answer;
  blobUploads?: number;
  /** Why the batch stopped. `ops` then has only the operations that did not run. */
  error?: BatchError;
  downloaded?: Uint8Array;
}

const opsOf = (work: Work) => SubmitRequest.decode(work.ops).ops;

/** Whether `op` must run even after a failure, so that reference counts stay right. */
function freesOrRetains(op: Op): boolean {
  const free = op.bufferFree ?? op.programFree ?? op.graphFree ?? op.modelFree ?? op.timerStop;
  return Boolean(free ?? op.tensorRelease ?? op.tensorRetain);
}

function encoded(ops: Init<Op>[]): Pick<Batch, "ops" | "count"> {
  return { ops: SubmitRequest.encode(SubmitRequest.create({ ops })).finish(), count: ops.length };
}

/**
 * Runs a session's batches, pipelined, and handles their errors.
 *
 * When an operation fails, all before it have run. The rest of its epoch (see Batch.epoch)
 * is dropped, and each caller who waits there gets the error. The dropped frees and retains
 * are sent again at the start of the next epoch.
 */
export class BatchQueue implements BatchStreamListener {
  readonly #stream: BatchStream;
  readonly #copier: BulkCopier;
  #waiting: Work[] = [];
  #sent: Work[] = [];
  /** A batch that failed and those skipped behind it, until all that were sent are answered. */
  #failed: Work[] = [];
  #failure?: { epoch: number; error: Error; frees: Op[] };
  #ended?: { error: unknown };
  /** What ended the session, until a caller has been told. */
  #unreported?: Error;
  #uploadingBlobs = false;
  #acknowledged = 0;
  #lastBulkId = 0;
  #bulkCopies = Promise.resolve();

  constructor(
    private readonly route: Route,
    private readonly timeout: number,
    private readonly print: (output: string) => void,
  ) {
    this.#stream = new BatchStream(route, this);
    this.#copier = new BulkCopier(route, (error) => this.stalled(error));
  }

  add(batch: Batch, answer?: Answer): void {
    if (this.#ended) {
      answer?.({ error: toPlainError(this.#unreported ?? this.#ended.error) });
      if (answer) this.#unreported = undefined;
      return;
    }
    this.#waiting.push({ ...batch, answer });
    this.#advance();
  }

  replied({ sequence, results, error, output }: SubmitResponse): void {
    if (output) this.print(output);
    const work = this.#sent[0];
    if (error && (!error.sessionAlive || error.reason === ErrorReason.OUT_OF_SEQUENCE)) {
      const cause = errorOfBatch(error);
      if (!this.#unfinished().some(({ answer }) => answer)) this.#unreported = cause;
      this.stalled(cause);
      const why = error.message.replace(/^the session has ended: /, "");
      return this.ended(new SessionEndedError(`the session has ended: ${why}`));
    }
    this.#sent.shift();
    if (error) {
      if (this.#failed.length === 0) {
        Object.assign(work, { error }, encoded(opsOf(work).slice(error.completedOps)));
      }
      this.#failed.push(work);
    } else {
      const result = results.find(({ op }) => op === work.count - 1) ?? OpResult.create();
      // A copy, since a view would take the whole reply along.
      const value = { ...result, data: work.downloaded ?? new Uint8Array(result.data) };
      const deviceSeconds = work.allTimes && results.map((each) => toSeconds(each.deviceTime) ?? 0);
      work.answer?.({ value: deviceSeconds ? { ...value, deviceSeconds } : value });
    }
    if (!error || this.#sent.length === 0) {
      this.#acknowledged = sequence;
      this.#waiting.unshift(...this.#failed.splice(0));
    }
    this.#advance();
  }

  /** Gives `error` to every waiting caller. Their work stays queued. */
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
    this.#failed = [];
    this.#stream.close();
  }

  #unfinished(): Work[] {
    return [...this.#failed, ...this.#sent, ...this.#waiting];
  }

  #advance(): void {
    while (this.#waiting.length > 0 && this.#failed.length === 0 && !this.#uploadingBlobs) {
      const work = this.#waiting[0];
      const { epoch, error, chunks, blobUploads = 0 } = work;
      const mayUpload = chunks?.size && blobUploads < MAX_BLOB_UPLOADS;
      if (this.#failure?.epoch === epoch) {
        this.#waiting.shift();
        this.#failure.frees.push(...opsOf(work).filter(freesOrRetains));
        work.answer?.({ error: toPlainError(this.#failure.error), failedEpoch: epoch });
      } else if (this.#failure) {
        // The dropped frees go first, since the new epoch may reuse their numbers.
        const { frees } = this.#failure;
        this.#failure = undefined;
        while (frees.length > 0) {
          this.#waiting.unshift({ epoch, ...encoded(frees.splice(-MAX_BATCH_OPS)) });
        }
      } else if (error?.reason === ErrorReason.MISSING_BLOBS && mayUpload) {
        void this.#uploadBlobs(work, chunks, error);
      } else if (error) {
        // Leave out the operation at fault: if it is a free, it would fail again.
        const ops = opsOf(work).filter((_, index) => error.completedOps + index !== error.op);
        Object.assign(work, encoded(ops));
        this.#failure = { epoch, error: errorOfBatch(error), frees: [] };
      } else if (this.#sent.length < WINDOW_BATCHES) {
        this.#waiting.shift();
        this.#send(work);
      } else {
        return;
      }
    }
  }

  /** Uploads the blobs that `work` missed, so that it can be sent again. */
  async #uploadBlobs(work: Work, chunks: Chunks, error: BatchError): Promise<void> {
    this.#uploadingBlobs = true;
    try {
      await uploadMissing(this.route.scheduler, chunks);
      work.blobUploads = (work.blobUploads ?? 0) + 1;
      work.error = undefined;
    } catch (cause) {
      // After an outage, #advance tries again.
      if (cause instanceof UnavailableError) {
        this.stalled(cause);
      } else {
        error.message = `could not upload blobs: ${toPlainError(cause).message}`;
        work.chunks = undefined;
      }
    }
    this.#uploadingBlobs = false;
    this.#advance();
  }

  #send(work: Work): void {
    const copy = this.#startBulkCopy(work);
    this.#sent.push(work);
    this.#stream.send(copy ? concat([work.ops, encoded([copy]).ops]) : work.ops, {
      sessionId: this.route.sessionId,
      runValidPrefix: true,
      ignoreUnknownFrees: true,
      acknowledged: this.#acknowledged,
      timeout: toDuration(Math.min(this.timeout, MAX_TIMEOUT_SECONDS)),
      exclusive: work.exclusive,
    });
  }

  /** Returns the copy's operation. A bulk id is used up with its batch, so each try takes one. */
  #startBulkCopy(work: Work): Init<Op> | undefined {
    const start = (move: (id: number) => Promise<void>) => {
      const id = ++this.#lastBulkId;
      this.#bulkCopies = this.#bulkCopies
        .then(() => move(id))
        .catch((error: unknown) => {
          // If the session has ended, the batch's reply has the better explanation.
          if (!(error instanceof SessionEndedError)) this.ended(error);
        });
      return id;
    };
    if (work.upload) {
      const { copy, data } = work.upload;
      const id = start((id) => this.#copier.upload(id, data));
      return { copyIn: { ...copy, size: data.bytes.length, bulk: id } };
    }
    if (work.download) {
      const into = (work.downloaded = new Uint8Array(work.download.size));
      const id = start((id) => this.#copier.download(id, into));
      return { copyOut: { ...work.download, bulk: id } };
    }
    return undefined;
  }
}
