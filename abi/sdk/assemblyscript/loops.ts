// Loops. Each is a scope, as in scopes.ts, and what stands between its two calls is its body.
//
// The body is traced once, and can use any tensor from outside. It cannot write variables, combine replicas, add losses or
// write summaries. The carries keep their dtypes and shapes.

import * as raw from "./raw";
import { Tensor, handlesOf, tensorsOf } from "./tensor";

export class ScanOptions {
  /** Goes from the last slice to the first. Each output stays at the position of its slice. */
  reverse: bool = false;
  /** The number of turns. It is needed only if there is no sequence. */
  length: i32 = 0;
}

export class ScanResults {
  /** carries are those after the last turn. Each of outputs holds those of all turns, stacked along a new axis 0. */
  constructor(readonly carries: Tensor[], readonly outputs: Tensor[]) {}
}

/**
 * A loop with a gradient. It runs on each slice of the sequences along axis 0, and hands the carries from turn to turn.
 *
 *     const loop = new Scan([h0], [xs]);
 *     const h = (loop.slices[0] + loop.carries[0].matmul(kernel)).tanh();
 *     const hs = loop.end([h], [h]).outputs[0];
 */
export class Scan {
  /** This turn's carries. */
  readonly carries: Tensor[];
  /** This turn's slice of each sequence. */
  readonly slices: Tensor[];
  /** The position of those slices, as an int32 scalar. */
  readonly index: Tensor;

  constructor(firstCarries: Tensor[], sequences: Tensor[], options: ScanOptions = {}) {
    const carries = handlesOf(firstCarries);
    const slices = handlesOf(sequences);
    this.index = new Tensor(raw.scanBegin(carries, slices, options.length, options.reverse ? 1 : 0));
    this.carries = tensorsOf(carries);
    this.slices = tensorsOf(slices);
  }

  end(nextCarries: Tensor[], outputs: Tensor[] = []): ScanResults {
    const last = handlesOf(nextCarries);
    const stacked = handlesOf(outputs);
    raw.scanEnd(last, stacked);
    return new ScanResults(tensorsOf(last), tensorsOf(stacked));
  }
}

/**
 * A loop that runs while a bool scalar is true, and at most maxTurns times. No gradient passes through it.
 *
 *     const loop = new While(x.greater(limit), [x], 100);
 *     const half = loop.carries[0].scale(0.5);
 *     const last = loop.end(half.greater(limit), [half])[0];
 */
export class While {
  /** This turn's carries. */
  readonly carries: Tensor[];

  constructor(condition: Tensor, firstCarries: Tensor[], maxTurns: i32) {
    const carries = handlesOf(firstCarries);
    raw.whileBegin(condition.handle, carries, maxTurns);
    this.carries = tensorsOf(carries);
  }

  /** Takes the condition for another turn, and returns the last carries. */
  end(condition: Tensor, nextCarries: Tensor[]): Tensor[] {
    const last = handlesOf(nextCarries);
    raw.whileEnd(condition.handle, last);
    return tensorsOf(last);
  }
}
