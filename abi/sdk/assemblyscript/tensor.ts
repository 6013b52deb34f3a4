import { Attrs } from "./attrs";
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
export class Tensor extends Shaped {
  /** Whether it is known to be the same on all replicas. */
  get isMirrored(): bool { return raw.isMirrored(this.handle) != 0; }
  /** Another result of the op or kernel whose first result this is. */
  result(index: i32): Tensor { return new Tensor(raw.opResult(this.handle, index)); }

  @operator("+") add(y: Tensor): Tensor { return op("add", [this, y]); }
  @operator("-") sub(y: Tensor): Tensor { return op("sub", [this, y]); }
  @operator("*") mul(y: Tensor): Tensor { return op("mul", [this, y]); }
  @operator("/") div(y: Tensor): Tensor { return op("div", [this, y]); }
  @operator("**") pow(y: Tensor): Tensor { return op("pow", [this, y]); }
  /** The remainder has the sign of y. */
  @operator("%") mod(y: Tensor): Tensor { return op("mod", [this, y]); }
  @operator.prefix("-") neg(): Tensor { return op("neg", [this]); }

  maximum(y: Tensor): Tensor { return op("maximum", [this, y]); }
  minimum(y: Tensor): Tensor { return op("minimum", [this, y]); }
  equal(y: Tensor): Tensor { return op("equal", [this, y]); }
  notEqual(y: Tensor): Tensor { return op("not_equal", [this, y]); }
  less(y: Tensor): Tensor { return op("less", [this, y]); }
  lessEqual(y: Tensor): Tensor { return op("less_equal", [this, y]); }
  greater(y: Tensor): Tensor { return op("greater", [this, y]); }
  greaterEqual(y: Tensor): Tensor { return op("greater_equal", [this, y]); }
  and(y: Tensor): Tensor { return op("and", [this, y]); }
  or(y: Tensor): Tensor { return op("or", [this, y]); }

  abs(): Tensor { return op("abs", [this]); }
  sign(): Tensor { return op("sign", [this]); }
  square(): Tensor { return op("square", [this]); }
  sqrt(): Tensor { return op("sqrt", [this]); }
  rsqrt(): Tensor { return op("rsqrt", [this]); }
  exp(): Tensor { return op("exp", [this]); }
  log(): Tensor { return op("log", [this]); }
  log1p(): Tensor { return op("log1p", [this]); }
  sin(): Tensor { return op("sin", [this]); }
  cos(): Tensor { return op("cos", [this]); }
  tanh(): Tensor { return op("tanh", [this]); }
  sigmoid(): Tensor { return op("sigmoid", [this]); }
  softplus(): Tensor { return op("softplus", [this]); }
  erf(): Tensor { return op("erf", [this]); }
  relu(): Tensor { return op("relu", [this]); }
  floor(): Tensor { return op("floor", [this]); }
  ceil(): Tensor { return op("ceil", [this]); }
  round(): Tensor { return op("round", [this]); }
  isFinite(): Tensor { return op("is_finite", [this]); }
  not(): Tensor { return op("not", [this]); }
  stopGradient(): Tensor { return op("stop_gradient", [this]); }

  scale(factor: f64): Tensor { return this.mul(scalar(factor)); }
  shift(offset: f64): Tensor { return this.add(scalar(offset)); }
  /** this + rate (target - this): a step of an exponential moving average. */
  lerp(target: Tensor, rate: f64): Tensor { return this.add(target.sub(this).scale(rate)); }
  clip(low: f64, high: f64): Tensor { return op("clip", [this, scalar(low), scalar(high)]); }
  cast(dtype: DType): Tensor { return this.apply("cast", "dtype", dtype); }

  /** One dimension may be -1, for what is left; put it on the batch axis, which may be empty. */
  reshape(shape: i32[]): Tensor { return this.apply("reshape", "shape", shape); }
  broadcastTo(shape: i32[]): Tensor { return this.apply("broadcast_to", "shape", shape); }
  /** Axis i of the result is axis permutation[i] of this. */
  transpose(permutation: i32[]): Tensor { return this.apply("transpose", "permutation", permutation); }
  /** Positions [begin, end) of one axis. */
  slice(axis: i32, begin: i32, end: i32): Tensor {
    return op("slice", [this], new Attrs().put("axis", axis).put("begin", begin).put("end", end));
  }
  /** pads holds the count of zeros before and the count after, for each axis in turn. */
  pad(pads: i32[]): Tensor { return this.apply("pad", "pads", pads); }
  /** The rows at indices. If this is a variable's read(), the gradient is sparse. */
  gather(indices: Tensor): Tensor { return op("gather", [this, indices]); }
  /** Adds a float32 axis of length depth that is 1 at each of these integers. */
  oneHot(depth: i32): Tensor { return this.apply("one_hot", "depth", depth); }

  /** The matrix product over the last two axes. Leading axes broadcast. */
  matmul(y: Tensor, transposeY: bool = false): Tensor { return op("matmul", [this, y], new Attrs().put("transpose_b", transposeY)); }
  softmax(axis: i32 = -1): Tensor { return this.apply("softmax", "axis", axis); }
  logSoftmax(axis: i32 = -1): Tensor { return this.apply("log_softmax", "axis", axis); }
  /** The int32 position of the first largest element along an axis, which is removed. */
  argmax(axis: i32 = -1): Tensor { return this.apply("argmax", "axis", axis); }

  /** Like every reduction, it is over all axes if none are given. With keep they stay, with length 1. */
  sum(axes: i32[] = [], keep: bool = false): Tensor { return this.reduce("sum", axes, keep); }
  mean(axes: i32[] = [], keep: bool = false): Tensor { return this.reduce("mean", axes, keep); }
  max(axes: i32[] = [], keep: bool = false): Tensor { return this.reduce("max", axes, keep); }
  min(axes: i32[] = [], keep: bool = false): Tensor { return this.reduce("min", axes, keep); }
  /** The float32 mean and the variance about it, keeping the axes with length 1. */
  moments(axes: i32[] = []): Tensor[] {
    const mean = this.reduce("moments", axes, true);
    return [mean, mean.result(1)];
  }

  private reduce(name: string, axes: i32[], keep: bool): Tensor {
    const attrs = new Attrs().put("keep_dims", keep);
    return op(name, [this], axes.length > 0 ? attrs.put("axes", axes) : attrs);
  }

  private apply<T>(name: string, key: string, value: T): Tensor {
    return op(name, [this], new Attrs().put(key, value));
  }
}

/** Applies any of the host's ops by name, and returns its first result. */
export function op(name: string, inputs: Tensor[], attrs: Attrs | null = null): Tensor {
  return new Tensor(raw.op(name, handlesOf(inputs), attrs ? attrs.handle : 0));
}

/** A constant that takes the dtype of the operand or variable that it meets. */
export function scalar(value: f64): Tensor { return new Tensor(raw.scalar(value)); }

export function fill(shape: i32[], value: f64, dtype: DType = DType.Float32): Tensor {
  return op("constant", [], new Attrs().put("values", value).put("shape", shape).put("dtype", dtype));
}

/** The int32 vector 0, 1, ..., length - 1. */
export function iota(length: i32): Tensor { return op("iota", [], new Attrs().put("length", length)); }

/** float32 values from [0, 1), drawn anew for each batch and replica. */
export function randomUniform(shape: i32[]): Tensor { return op("random_uniform", [], new Attrs().put("shape", shape)); }

/** float32 values with mean 0 and deviation 1, drawn anew for each batch and replica. */
export function randomNormal(shape: i32[]): Tensor { return op("random_normal", [], new Attrs().put("shape", shape)); }

export function concat(tensors: Tensor[], axis: i32): Tensor { return op("concat", tensors, new Attrs().put("axis", axis)); }

/** x where condition is true, else y. The op is called select, which is a builtin in AssemblyScript. */
export function where(condition: Tensor, x: Tensor, y: Tensor): Tensor { return op("select", [condition, x, y]); }

export function handlesOf(tensors: Tensor[]): Handle[] { return tensors.map<Handle>((x: Tensor): Handle => x.handle); }

export function tensorsOf(handles: Handle[]): Tensor[] { return handles.map<Tensor>((h: Handle): Tensor => new Tensor(h)); }
