import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { ArgumentError } from "./errors";
import { Op } from "./gen/farshore/v1/ops";
import { type Init, MIB } from "./messages";

const SUBMIT_REQUEST_OPS_FIELD = 5;
const MAX_OP_BYTES = 4 * MIB - 1024;

let scratch = new BinaryWriter();

export function encodeOp(op: Init<Op>): Uint8Array {
  let bytes: Uint8Array;
  try {
    bytes = Op.encode(Op.fromPartial(op), scratch).finish();
  } catch (cause) {
    scratch = new BinaryWriter();
    const name = Object.keys(op).join();
    throw new ArgumentError(`${name} has a bad field: ${(cause as Error).message}`, { cause });
  }
  if (bytes.length > MAX_OP_BYTES) {
    throw new ArgumentError(`an operation of ${bytes.length} bytes does not fit in 4 MiB`);
  }
  return bytes;
}

/** Operations that have not left yet, as the `ops` of an encoded SubmitRequest. */
export class OpenBatch {
  readonly #writer = new BinaryWriter();
  count = 0;
  size = 0;

  add(encodedOp: Uint8Array): void {
    this.#writer.tag(SUBMIT_REQUEST_OPS_FIELD, WireType.LengthDelimited).bytes(encodedOp);
    this.count++;
    this.size += encodedOp.length;
  }

  /** Returns the operations, and empties the batch. */
  take(): { ops: Uint8Array; count: number } {
    const { count } = this;
    this.count = this.size = 0;
    return { ops: this.#writer.finish(), count };
  }
}
