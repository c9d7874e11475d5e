import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Blob } from "./blob";
import { NotFoundError } from "./errors";
import type { Content } from "./gen/farshore/v1/ops";

const GRAPH = "saved_model.pb";
const FOLDERS = ["variables", "assets"];

/** The files of a SavedModel that a worker needs, for ModelLoad, and their blobs. */
export function readModelFolder(folder: string): { files: Record<string, Content>; blobs: Blob[] } {
  const stat = (path: string) => statSync(join(folder, path), { throwIfNoEntry: false });
  if (!stat(".")?.isDirectory() || !stat(GRAPH)?.isFile()) {
    throw new NotFoundError(`${folder} is not a SavedModel's folder: it has no ${GRAPH}`);
  }
  const filesAt = (path: string): string[] => {
    if (!stat(path)?.isDirectory()) return stat(path)?.isFile() ? [path] : [];
    return readdirSync(join(folder, path)).flatMap((name) => filesAt(`${path}/${name}`));
  };
  const paths = [GRAPH, ...FOLDERS].flatMap(filesAt);
  const blobs = paths.map((path) => Blob.from(readFileSync(join(folder, path))));
  return { files: Object.fromEntries(paths.map((path, i) => [path, blobs[i].content])), blobs };
}
