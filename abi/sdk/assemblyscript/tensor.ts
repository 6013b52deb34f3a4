import { Attrs } from "./attrs";
import { TensorOps } from "./ops";
import * as raw from "./raw";
import { DType, Handle } from "./raw";

/** What has a dtype and a shape: a tensor, a variable or a kernel's buffer. */
export class Shaped {
  constructor(readonly handle: Handle) {}

  get dtype(): DType { return raw.dtype(this.handle); }
  get rank(): i32 { return raw.rank(this.handle); }
  /** The length of an axis. A negative axis counts from the end. */
  dim(axis: i32): i32 { return <i32>raw.dim(this.handle, axis); }
  /** The number of elements. */
  get size(): i32 { return this.shape.reduce<i32>((size: i32, dim: i32): i32 => size * dim, 1); }

  get shape(): i32[] {
    const shape = new Array<i32>(this.rank);
    for (let axis = 0; axis < shape.length; axis++) shape[axis] = this.dim(axis);
    return shape;
  }
}

/**
 * An array that the host will compute. Its shape is known, its values are not. Operands broadcast as in NumPy and
 * must share a dtype. Operators take tensors on both sides: wrap a number in scalar(), or use scale() and shift().
 */
export class Tensor extends TensorOps {
  /** False for an output that a called layer omits. */
  get exists(): bool { return this.handle != 0; }
  /** Whether it is known to be the same on all replicas. */
  get isMirrored(): bool { return raw.isMirrored(this.handle) != 0; }
  /** Another result of the op or kernel whose first result this is. */
  result(index: i32): Tensor { return new Tensor(raw.opResult(this.handle, index)); }

  scale(factor: f64): Tensor { return this.mul(scalar(factor)); }
  shift(offset: f64): Tensor { return this.add(scalar(offset)); }
  /** this + rate (target - this): a step of an exponential moving average. */
  lerp(target: Tensor, rate: f64): Tensor { return this.add(target.sub(this).scale(rate)); }
}

/** Applies any of the host's ops by name, and returns its first result. */
export function op(name: string, inputs: Tensor[], attrs: Attrs | null = null): Tensor {
  return new Tensor(raw.op(name, handlesOf(inputs), attrs ? attrs.handle : 0));
}

/** A constant that takes the dtype of the operand or variable that it meets. */
export function scalar(value: f64): Tensor { return new Tensor(raw.scalar(value)); }

/**
 * The gradient of the sum of y for each source, which is zeros if y does not depend on it. The results have gradients too.
 *
 * The sum runs over all replicas. For a mirrored variable's read, or a cast of that, the gradient is that of the global
 * batch. For any other source it is that of this replica's own copy.
 */
export function gradients(y: Tensor, sources: Tensor[]): Tensor[] {
  const handles = handlesOf(sources);
  raw.gradients(y.handle, handles);
  return tensorsOf(handles);
}

export function handlesOf(tensors: Tensor[]): Handle[] { return tensors.map<Handle>((x: Tensor): Handle => x.handle); }

export function tensorsOf(handles: Handle[]): Tensor[] { return handles.map<Tensor>((h: Handle): Tensor => new Tensor(h)); }
