// Between JavaScript's arrays and the bytes of a buffer or a tensor.
import { bytesOf, concat } from "./bytes";
import { ArgumentError } from "./errors";
import { Dtype } from "./messages";

// Where dtypes share an array, the first is the one that such an array stands for.
const ARRAYS = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
  bool: Uint8Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  complex64: Float32Array,
  complex128: Float64Array,
};

/** The 16-bit floats come as their bits, and a complex number as two floats. */
export type NumericDtype = keyof typeof ARRAYS;
export type DtypeName = NumericDtype | "string" | "resource";

export type ArrayOf<D extends NumericDtype> = (typeof ARRAYS)[D]["prototype"];
export type TypedArray = ArrayOf<NumericDtype>;

type Plain = Exclude<NumericDtype, "bool" | "float16" | "bfloat16" | `complex${string}`>;
export type DtypeOf<A extends TypedArray> = {
  [D in Plain]: A extends ArrayOf<D> ? D : never;
}[Plain];

/** A tensor's elements, row-major. Strings come as their bytes. */
export type Values = TypedArray | Uint8Array[];
export type ValuesInit = TypedArray | readonly (number | bigint | boolean | string | Uint8Array)[];

const LENGTH_BYTES = 4;

export function dtypeNamed(name: DtypeName): Dtype {
  if (name !== "string" && name !== "resource") arrayClassOf(name);
  return Dtype[name.toUpperCase() as Uppercase<DtypeName>];
}

export function nameOf(dtype: Dtype): DtypeName {
  return Dtype[dtype].toLowerCase() as DtypeName;
}

export function arrayClassOf(dtype: DtypeName) {
  if (!Object.hasOwn(ARRAYS, dtype)) {
    throw new ArgumentError(`"${dtype}" is none of the dtypes ${Object.keys(ARRAYS).join(", ")}`);
  }
  return ARRAYS[dtype as NumericDtype];
}

export function elementSize(dtype: DtypeName): number {
  return arrayClassOf(dtype).BYTES_PER_ELEMENT * (dtype.startsWith("complex") ? 2 : 1);
}

// Unlike `instanceof`, this also knows the arrays of another realm, such as Jest's.
const classNameOf = (value: unknown) => Object.prototype.toString.call(value).slice(8, -1);

export function dtypeOf<A extends TypedArray>(array: A): DtypeOf<A> {
  const found = Object.entries(ARRAYS).find(([, { name }]) => name === classNameOf(array));
  if (!found)
    throw new ArgumentError(`the values have to be a typed array, not ${classNameOf(array)}`);
  return found[0] as DtypeOf<A>;
}

export function elementCount(shape: readonly number[]): number {
  if (!shape.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    throw new ArgumentError(`[${shape.join(", ")}] is not a shape`);
  }
  return shape.reduce((count, size) => count * size, 1);
}

/** `bytes` must be aligned for the dtype. The result shares their memory. */
export function viewAs<D extends NumericDtype>(dtype: D, bytes: Uint8Array): ArrayOf<D> {
  const Class = arrayClassOf(dtype);
  const length = bytes.length / Class.BYTES_PER_ELEMENT;
  return new Class(bytes.buffer as ArrayBuffer, bytes.byteOffset, length);
}

function encodeStrings(values: ValuesInit): Uint8Array {
  const parts = Array.from<unknown>(values).flatMap((value) => {
    const bytes = typeof value === "string" ? new TextEncoder().encode(value) : value;
    if (!ArrayBuffer.isView(bytes)) throw new ArgumentError(`${String(value)} is not a string`);
    return [bytesOf(Uint32Array.of(bytes.byteLength)), bytesOf(bytes)];
  });
  return concat(parts);
}

function decodeStrings(bytes: Uint8Array): Uint8Array[] {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const strings = [];
  for (let end = 0; end < bytes.length;) {
    const start = end + LENGTH_BYTES;
    end = start + view.getUint32(end, true);
    strings.push(bytes.subarray(start, end));
  }
  return strings;
}

/** The least value, and the first that is too large. */
const INTEGER_RANGES: Partial<Record<DtypeName, [number, number]>> = {
  bool: [0, 2],
  int8: [-(2 ** 7), 2 ** 7],
  int16: [-(2 ** 15), 2 ** 15],
  int32: [-(2 ** 31), 2 ** 31],
  int64: [-(2 ** 63), 2 ** 63],
  uint8: [0, 2 ** 8],
  uint16: [0, 2 ** 16],
  uint32: [0, 2 ** 32],
  uint64: [0, 2 ** 64],
};

/** Whether the dtype keeps the value, but for a float's rounding. */
export function fits(dtype: DtypeName, value: number | bigint | boolean): boolean {
  if (typeof value === "boolean") return true;
  const range = INTEGER_RANGES[dtype];
  if (range) return Number.isInteger(Number(value)) && range[0] <= value && value < range[1];
  const single = dtype === "float32" || dtype === "complex64";
  const rounded = single ? Math.fround(Number(value)) : Number(value);
  return Number.isFinite(rounded) || (typeof value === "number" && !Number.isFinite(value));
}

/** A typed array has to be the dtype's own. Numbers have to fit it, but may be rounded. */
export function encode(dtype: DtypeName, values: ValuesInit): Uint8Array {
  if (dtype === "string") return encodeStrings(values);
  const Class = arrayClassOf(dtype);
  if (classNameOf(values) === Class.name) return bytesOf(values as TypedArray);
  const isNumber = (value: unknown) => ["number", "bigint", "boolean"].includes(typeof value);
  const bitsOnly = dtype.endsWith("float16");
  if (!Array.isArray(values) || !values.every(isNumber) || bitsOnly) {
    throw new ArgumentError(
      `${dtype} values have to be a ${Class.name}${bitsOnly ? " of their bits" : ", or a flat array of numbers"}`,
    );
  }
  const numbers = values as (number | bigint | boolean)[];
  // A typed array would wrap such a number silently.
  for (const value of dtype.includes("int") ? numbers : []) {
    if (!fits(dtype, typeof value === "number" ? Math.trunc(value) : value)) {
      throw new ArgumentError(`the number ${value} does not fit ${dtype}`);
    }
  }
  if (dtype.endsWith("int64")) {
    const odd = numbers.find((value) => typeof value === "number" && !Number.isInteger(value));
    if (odd !== undefined) throw new ArgumentError(`${dtype} values have to be whole, not ${odd}`);
    return bytesOf(BigInt64Array.from(numbers, BigInt));
  }
  const convert = dtype === "bool" ? (value: unknown) => Number(Boolean(value)) : Number;
  return bytesOf((Class as Float64ArrayConstructor).from(numbers, convert));
}

/** Like `encode`, and checks that the values fill the shape. */
export function encodeTensor(dtype: DtypeName, shape: readonly number[], values: ValuesInit) {
  const bytes = encode(dtype, values);
  const count = dtype === "string" ? values.length : bytes.length / elementSize(dtype);
  if (count !== elementCount(shape)) {
    throw new ArgumentError(`${count} ${dtype} values do not fill the shape [${shape.join(", ")}]`);
  }
  return bytes;
}

export function decode(dtype: DtypeName, bytes: Uint8Array): Values {
  if (dtype === "string") return decodeStrings(bytes);
  return dtype === "resource" ? bytes : viewAs(dtype, bytes);
}
