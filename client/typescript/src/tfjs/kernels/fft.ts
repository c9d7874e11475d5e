// Fourier transforms along the last axis, as products with the transform's matrix.

import type { Composer, Compositions, Inputs } from "../composer";
import { matMul } from "./products";
import { at, reshaped, sizeOf } from "./shapes";
import { progression } from "./creation";

/** The matrix grows with the square of this, which covers the frames of audio models. */
const MAX_POINTS = 2048;

function transform(inverse: boolean) {
  return (on: Composer, { input }: Inputs<"input">) => {
    const points = input.shape.length > 0 ? at(input.shape, -1) : 0;
    on.require(points > 0 && points <= MAX_POINTS);
    const counts = progression(on, 0, 1, points, "int32");
    // Whole turns are dropped first, while the arithmetic is exact.
    const steps = on.map("Mod", [on.map("Mul", [reshaped(counts, [points, 1]), counts]), points]);
    const angles = on.map("Mul", [steps, ((inverse ? 2 : -2) * Math.PI) / points], "float32");
    const [cos, sin] = ["Cos", "Sin"].map((name) => on.map(name, [angles]));
    const [real, imag] = ["Real", "Imag"].map((part) =>
      reshaped(on.map(part, [input], "float32"), [sizeOf(input.shape) / points, points]),
    );
    const [realCos, imagSin, realSin, imagCos] = [
      [real, cos],
      [imag, sin],
      [real, sin],
      [imag, cos],
    ].map(([a, b]) => matMul(on, { a, b }));
    const parts = [on.map("Sub", [realCos, imagSin]), on.map("Add", [realSin, imagCos])];
    const scaled = inverse ? parts.map((part) => on.map("RealDiv", [part, points])) : parts;
    return reshaped(on.map("Complex", scaled, "complex64"), input.shape);
  };
}

export const SPECTRA: Compositions = { FFT: transform(false), IFFT: transform(true) };
