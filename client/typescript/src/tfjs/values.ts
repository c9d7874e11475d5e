// A tensor's values on the host, and as the contract's bytes.

import { util, type backend_util, type DataType } from "@tensorflow/tfjs-core";

import { Dtype } from "../messages";

export type Values = backend_util.BackendValues;
export type Numbers = backend_util.TypedArray;

export const WIRE_DTYPES: Record<DataType, Dtype> = {
  bool: Dtype.BOOL,
  int32: Dtype.INT32,
  float32: Dtype.FLOAT32,
  complex64: Dtype.COMPLEX64,
  string: Dtype.STRING,
};

/** A complex number is its real part, then its imaginary part. */
const ARRAYS = {
  bool: Uint8Array,
  int32: Int32Array,
  float32: Float32Array,
  complex64: Float32Array,
};

const LENGTH_BYTES = 4;

/** What kernels hand over as values: TensorFlow.js's own are loose about the kind of array. */
export type LooseValues = Values | ArrayBuffer | readonly number[] | readonly string[];

/** `values` in the kind of array that `dtype` calls for. Without any, zeros or empty strings. */
export function conformed(
  values: LooseValues | undefined,
  shape: number[],
  dtype: DataType,
): Values {
  const size = util.sizeFromShape(shape);
  if (dtype === "string") {
    const strings = (values ?? new Array(size).fill("")) as readonly (string | Uint8Array)[];
    return strings.map((text) => (typeof text === "string" ? util.encodeString(text) : text));
  }
  const Typed = ARRAYS[dtype];
  if (values instanceof Typed) return values;
  if (values == null) return new Typed(dtype === "complex64" ? 2 * size : size);
  return new Typed(values as ArrayBuffer);
}

/** Strings count as 0 bytes, since their size does not follow from the shape. */
export function byteSizeOf(shape: number[], dtype: DataType): number {
  if (dtype === "string") return 0;
  return util.sizeFromShape(shape) * (dtype === "bool" ? 1 : util.bytesPerElement(dtype));
}

export function toWire(values: Values): ArrayBufferView {
  if (!Array.isArray(values)) return values;
  return Buffer.concat(
    // A string that was never set is a hole in the array.
    Array.from<Uint8Array | undefined, Uint8Array[]>(values, (text = new Uint8Array()) => {
      const length = Buffer.alloc(LENGTH_BYTES);
      length.writeUInt32LE(text.length);
      return [length, text];
    }).flat(),
  );
}

/** The result shares the memory of `bytes`, which have to start their ArrayBuffer. */
export function fromWire(bytes: Uint8Array, dtype: DataType): Values {
  if (dtype !== "string") return new ARRAYS[dtype](bytes.buffer as ArrayBuffer);
  const lengths = new DataView(bytes.buffer);
  const strings: Uint8Array[] = [];
  for (let end = 0; end < bytes.length;) {
    const start = end + LENGTH_BYTES;
    end = start + lengths.getUint32(end, true);
    strings.push(bytes.subarray(start, end));
  }
  return strings;
}
