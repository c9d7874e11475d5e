// Converts values on the host, where the caller has not asked for a cast.
import { elementSize, encode, type NumericDtype, type ValuesInit } from "./dtypes";
import { ArgumentError } from "./errors";

/** The least value, and the first that is too large. */
const INTEGER_RANGES: Partial<Record<NumericDtype, [number, number]>> = {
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
export function fits(dtype: NumericDtype, value: number | bigint | boolean): boolean {
  if (typeof value === "boolean") return true;
  const range = INTEGER_RANGES[dtype];
  if (range) return Number.isInteger(Number(value)) && range[0] <= value && value < range[1];
  const single = dtype === "float32" || dtype === "complex64";
  const rounded = single ? Math.fround(Number(value)) : Number(value);
  return Number.isFinite(rounded) || (typeof value === "number" && !Number.isFinite(value));
}

/** Like `encode`, but nothing is wrapped or cut short. */
export function encodeWithoutLoss(dtype: NumericDtype, values: ValuesInit): Uint8Array {
  for (const value of Array.isArray(values) ? (values as unknown[]) : []) {
    if ((typeof value === "number" || typeof value === "bigint") && !fits(dtype, value)) {
      throw new ArgumentError(`the number ${value} does not fit ${dtype}`);
    }
  }
  return encode(dtype, values);
}

/** How many elements there are in so many bytes. */
export function lengthIn(bytes: number, dtype: NumericDtype): number {
  const length = bytes / elementSize(dtype);
  if (Number.isInteger(length)) return length;
  throw new ArgumentError(`${bytes} bytes are no whole number of ${dtype}`);
}
