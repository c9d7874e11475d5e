// Moves the bytes of a bulk copy. The server's session blocks until they have all moved, so
// uploads and downloads retry an unreachable server for ever.
import { status } from "@grpc/grpc-js";
import { pieces } from "../bytes";
import { MIB } from "../messages";
import { asCallFailure } from "../rpc";
import type { Route } from "./route";

const PIECE_BYTES = MIB;
// After a broken call, at most this much is sent again.
const CALL_BYTES = 8 * MIB;

export async function upload(route: Route, bulk: number, bytes: Uint8Array): Promise<void> {
  const { sessionId } = route;
  for (const [start, part] of pieces(bytes, CALL_BYTES)) {
    const requests = [...pieces(part, PIECE_BYTES)].map(([offset, data]) => ({
      sessionId,
      bulk,
      offset: start + offset,
      data,
    }));
    await route.retry((path) => path.bulk.write("upload", requests), Infinity);
  }
}

export async function download(route: Route, bulk: number, into: Uint8Array): Promise<void> {
  const { sessionId } = route;
  let offset = 0;
  await route.retry(async (path) => {
    try {
      for await (const { data } of path.bulk.read("download", { sessionId, bulk, offset })) {
        into.set(data, offset);
        offset += data.length;
      }
    } catch (error) {
      // ABORTED means that the batch stopped before this copy. Its reply says why.
      if (asCallFailure(error).code !== status.ABORTED) throw error;
    }
  }, Infinity);
  if (offset < into.length) return;
  await route.retry((path) => path.control.call("finishDownload", { sessionId, bulk }), Infinity);
}
