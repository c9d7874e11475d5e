// Moves blobs to and from a cluster's store.
import { CHUNK_BYTES, type Chunks, digestsInManifest } from "./blob";
import { concat, pieces } from "./bytes";
import type { Content } from "./gen/farshore/v1/ops";
import type { Scheduler } from "./rpc";

const DIGESTS_PER_CALL = 32_768;
const CONCURRENT_CALLS = 4;

async function forEachConcurrently<T>(items: Iterable<T>, act: (item: T) => Promise<void>) {
  const left = [...items].values();
  const drain = async () => {
    for (const item of left) await act(item);
  };
  await Promise.all(Array.from({ length: CONCURRENT_CALLS }, drain));
}

/** Sends only the chunks that the cluster lacks. */
export async function uploadMissing(scheduler: Scheduler, chunks: Chunks): Promise<void> {
  const all = [...chunks];
  for (let start = 0; start < all.length; start += DIGESTS_PER_CALL) {
    const some = all.slice(start, start + DIGESTS_PER_CALL);
    const reply = await scheduler.call("findMissing", { digests: some.map(([digest]) => digest) });
    const missing = new Set(reply.missing);
    await forEachConcurrently(some, async ([digest, chunk]) => {
      if (!missing.has(digest)) return;
      // Unlike Put, Write also takes a manifest of over 4 MiB.
      const requests = [...pieces(chunk, CHUNK_BYTES)].map(([offset, data]) => ({
        digest,
        size: chunk.length,
        offset,
        data,
      }));
      await scheduler.retry(() => scheduler.bulk.write("write", requests));
    });
  }
}

async function read(scheduler: Scheduler, digest: string): Promise<Uint8Array> {
  const parts: Uint8Array[] = [];
  let offset = 0;
  await scheduler.retry(async (backoff) => {
    for await (const { data } of scheduler.bulk.read("read", { digest, offset })) {
      parts.push(data);
      offset += data.length;
      backoff.reset();
    }
  });
  return concat(parts);
}

export async function download(scheduler: Scheduler, content: Content): Promise<Uint8Array> {
  if (content.digest !== undefined) return read(scheduler, content.digest);
  if (content.manifest === undefined) return new Uint8Array(content.data ?? []);
  const digests = digestsInManifest(await read(scheduler, content.manifest));
  const parts: Uint8Array[] = [];
  await forEachConcurrently(digests.entries(), async ([index, digest]) => {
    parts[index] = await read(scheduler, digest);
  });
  return concat(parts);
}
