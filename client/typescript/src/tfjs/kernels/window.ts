// How a filter or a pool moves over images, in TensorFlow.js's terms and in the worker's.

import type { backend_util } from "@tensorflow/tfjs-core";

import type { Attrs, Composer } from "../composer";

/** How a window slides along one axis. */
export interface WindowAxis {
  /** The input's size. */
  pixels: number;
  /** The output's size. */
  positions: number;
  taps: number;
  stride: number;
  dilation: number;
  /** The padding before the first pixel. */
  before: number;
}

/** Down, then across. */
export type Window = readonly [WindowAxis, WindowAxis];

type Geometry = backend_util.Conv2DInfo | backend_util.Conv3DInfo;

export function windowOf(info: Geometry): Window {
  const axis = (side: "Height" | "Width", before: number): WindowAxis => ({
    pixels: info[`in${side}`],
    positions: info[`out${side}`],
    taps: info[`filter${side}`],
    stride: info[`stride${side}`],
    dilation: info[`dilation${side}`],
    before,
  });
  return [axis("Height", info.padInfo.top), axis("Width", info.padInfo.left)];
}

export function depthAxisOf(info: backend_util.Conv3DInfo): WindowAxis {
  return {
    pixels: info.inDepth,
    positions: info.outDepth,
    taps: info.filterDepth,
    stride: info.strideDepth,
    dilation: info.dilationDepth,
    before: info.padInfo.front,
  };
}

/** A window of one tap and stride 1, which changes nothing. */
export function identityAxis(pixels: number): WindowAxis {
  return { pixels, positions: pixels, taps: 1, stride: 1, dilation: 1, before: 0 };
}

export function isIdentity({ pixels, positions, taps, stride, before }: WindowAxis): boolean {
  return positions === pixels && taps === 1 && stride === 1 && before === 0;
}

/** The padding after the last pixel. It is negative if the window stops short of that. */
export function overhang(axis: WindowAxis): number {
  const { pixels, positions, taps, stride, dilation, before } = axis;
  return (positions - 1) * stride + (taps - 1) * dilation + 1 - before - pixels;
}

/** The worker's limit on a window's size, stride, dilation and padding. */
const MAX_STEP = 16384;

/**
 * TensorFlow.js may round the number of positions up, which the worker never does. So the padding
 * that the worker gets is chosen to give that number.
 */
export function placement(on: Composer, window: Window): Attrs {
  const paddings = window.flatMap((axis) => [axis.before, Math.max(overhang(axis), 0)]);
  const steps = window.flatMap(({ taps, stride, dilation }) => [taps, stride, dilation]);
  on.require(window.every((axis) => axis.positions > 0 && overhang(axis) > -axis.stride));
  on.require([...paddings, ...steps].every((n) => Number.isInteger(n) && n >= 0 && n <= MAX_STEP));
  on.require(!steps.includes(0));
  return { strides: window.map(({ stride }) => stride), explicit_paddings: paddings };
}

export function inputShape([down, across]: Window, batch: number, channels: number): number[] {
  return [batch, down.pixels, across.pixels, channels];
}

export function outputShape([down, across]: Window, batch: number, channels: number): number[] {
  return [batch, down.positions, across.positions, channels];
}
