import { ArgumentError } from "./errors";

/** A view of the same memory, as bytes. */
export function bytesOf(view: ArrayBufferView): Uint8Array {
  if (!ArrayBuffer.isView(view)) {
    throw new ArgumentError("the data has to be a typed array, a Buffer or a DataView");
  }
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** A copy that another thread can read without copying it again. */
export function sharedCopy(bytes: Uint8Array): Uint8Array {
  const copy = new Uint8Array(new SharedArrayBuffer(bytes.length));
  copy.set(bytes);
  return copy;
}

/** Unlike Buffer.concat's, the result has its ArrayBuffer to itself. */
export function concat(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

/** Views of `size` bytes each, but for the last, with their offsets. */
export function* pieces(bytes: Uint8Array, size: number): Generator<[number, Uint8Array]> {
  for (let offset = 0; offset < bytes.length; offset += size) {
    yield [offset, bytes.subarray(offset, offset + size)];
  }
}
