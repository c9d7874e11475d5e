// Converts values on the host, where the caller has not asked for a cast.
import { elementSize, encode, fits, type NumericDtype, type ValuesInit } from "./dtypes";
import { ArgumentError } from "./errors";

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
