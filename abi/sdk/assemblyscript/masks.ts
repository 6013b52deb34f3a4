// A mask tells a tensor's real positions from its padding. It holds bools in the shape of the tensor's first axes, such as
// [batch, time] for [batch, time, width], and is false at padding. null stands for no mask.
//
// A layer that treats each position on its own needs no code for masks: the host follows them through its ops. One that mixes
// positions calls splitMask on its input, and withMask on an output that still has positions.

import { where } from "./ops";
import * as raw from "./raw";
import { Tensor, scalar } from "./tensor";

export function maskOf(x: Tensor): Tensor | null {
  const mask = new Tensor(raw.maskOf(x.handle));
  return mask.exists ? mask : null;
}

/** x with that mask in place of its own. */
export function withMask(x: Tensor, mask: Tensor | null): Tensor {
  return new Tensor(raw.withMask(x.handle, mask ? mask.handle : 0));
}

export class SplitMask {
  constructor(readonly values: Tensor, readonly mask: Tensor | null) {}
}

/** x without its mask, and the mask. The caller then answers for keeping the padding out of its results. */
export function splitMask(x: Tensor): SplitMask {
  return new SplitMask(withMask(x, null), maskOf(x));
}

/** x with value wherever there is a mask and it is false. It lines up with x's first axes. */
export function fillMasked(x: Tensor, mask: Tensor | null, value: f64): Tensor {
  return mask ? where(expandTo(mask, x.rank), x, scalar(value)) : x;
}

/** Appends axes of length 1 until x has that rank, so that it broadcasts from the first axis on. */
export function expandTo(x: Tensor, rank: i32): Tensor {
  const shape = x.shape;
  while (shape.length < rank) shape.push(1);
  return x.reshape(shape);
}
