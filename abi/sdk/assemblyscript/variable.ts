import { Attrs } from "./attrs";
import * as raw from "./raw";
import { Aggregation, DType, Handle } from "./raw";
import { Shaped, Tensor } from "./tensor";

/** Gives a variable its starting value. Random ones depend only on the job's seed and the variable's name. */
export class Initializer {
  static readonly zeros: Initializer = new Initializer("zeros");
  static readonly ones: Initializer = new Initializer("ones");
  static readonly glorotUniform: Initializer = new Initializer("glorot_uniform");
  static readonly glorotNormal: Initializer = new Initializer("glorot_normal");
  static readonly heUniform: Initializer = new Initializer("he_uniform");
  static readonly heNormal: Initializer = new Initializer("he_normal");

  static constant(value: f64): Initializer { return new Initializer("constant", ["value"], [value]); }
  static uniform(low: f64, high: f64): Initializer { return new Initializer("uniform", ["minval", "maxval"], [low, high]); }
  static normal(mean: f64, stddev: f64): Initializer { return new Initializer("normal", ["mean", "stddev"], [mean, stddev]); }
  /** Draws again beyond two deviations. */
  static truncatedNormal(mean: f64, stddev: f64): Initializer { return new Initializer("truncated_normal", ["mean", "stddev"], [mean, stddev]); }
  /** A matrix [-1, last axis] whose rows or columns are orthogonal and have the length gain. */
  static orthogonal(gain: f64 = 1): Initializer { return new Initializer("orthogonal", ["gain"], [gain]); }
  /** A tensor of constants, random numbers and other variables. The host evaluates it once, after train.init. */
  static from(value: Tensor): Initializer { return new Initializer("", [], [], value); }

  private constructor(private name: string, private keys: string[] = [], private numbers: f64[] = [], private value: Tensor | null = null) {}

  /** The start of a variable's or slot's record. */
  spec(shape: i32[]): Attrs {
    const spec = new Attrs().put("shape", shape);
    const value = this.value;
    if (value) return spec.put<Tensor>("initial_value", value);
    const options = new Attrs();
    for (let i = 0; i < this.keys.length; i++) options.put(this.keys[i], this.numbers[i]);
    return spec.put("initializer", this.name).put("initializer_options", options);
  }
}

/** Describes a variable, as an object literal. The default is a trainable float32 scalar that starts at 0. */
export class VariableSpec {
  shape: i32[] = [];
  dtype: DType = DType.Float32;
  initializer: Initializer = Initializer.zeros;
  /** The coefficients of a regularizer. */
  l1: f64 = 0;
  l2: f64 = 0;
  /** Keeps the optimizer away. Integer and replica-local variables always do. */
  untrainable: bool = false;
  collections: string[] = [];
  /** Gives each replica its own copy, which it writes with no communication. */
  replicaLocal: bool = false;
  aggregation: Aggregation = Aggregation.None;
  /** A variable whose placement this one follows. */
  colocateWith: Variable | null = null;
  /** Whether the layer's partitions may split it. */
  partitionable: bool = true;
}

/**
 * State that the host keeps between steps. Writes convert the value to the variable's dtype, take effect in program
 * order, carry no gradient, and return the new value. In the cross-replica context, a write to a replica-local
 * variable returns no usable tensor; call read() for its aggregate.
 */
export class Variable extends Shaped {
  /** A snapshot of the value, in the variable's own dtype. */
  read(): Tensor { return new Tensor(raw.readVariable(this.handle)); }

  /** An optimizer's state for this variable, by default of its shape, which is created if it is new. */
  slot(name: string, initializer: Initializer = Initializer.zeros, shape: i32[] | null = null): Variable {
    return new Variable(raw.createSlot(this.handle, name, initializer.spec(shape ? shape : this.shape).handle));
  }

  assign(value: Tensor): Tensor { return new Tensor(raw.assign(this.handle, value.handle, this.readBack)); }
  assignAdd(value: Tensor): Tensor { return new Tensor(raw.assignAdd(this.handle, value.handle, this.readBack)); }
  assignSub(value: Tensor): Tensor { return new Tensor(raw.assignSub(this.handle, value.handle, this.readBack)); }
  /** Goes a fraction rate of the way to target: a step of an exponential moving average. */
  moveToward(target: Tensor, rate: f64): Tensor { return this.assignSub(this.read().sub(target).scale(rate)); }

  /** Sets the rows at indices. Like every scatter, it applies repeated indices in order. */
  scatterUpdate(indices: Tensor, rows: Tensor): Tensor { return this.scatter(raw.scatterUpdate, indices, rows); }
  scatterAdd(indices: Tensor, rows: Tensor): Tensor { return this.scatter(raw.scatterAdd, indices, rows); }
  scatterSub(indices: Tensor, rows: Tensor): Tensor { return this.scatter(raw.scatterSub, indices, rows); }
  scatterMul(indices: Tensor, rows: Tensor): Tensor { return this.scatter(raw.scatterMul, indices, rows); }
  scatterDiv(indices: Tensor, rows: Tensor): Tensor { return this.scatter(raw.scatterDiv, indices, rows); }
  scatterMin(indices: Tensor, rows: Tensor): Tensor { return this.scatter(raw.scatterMin, indices, rows); }
  scatterMax(indices: Tensor, rows: Tensor): Tensor { return this.scatter(raw.scatterMax, indices, rows); }

  private scatter(write: (v: Handle, indices: Handle, rows: Handle, readBack: i32) => Handle, indices: Tensor, rows: Tensor): Tensor {
    return new Tensor(write(this.handle, indices.handle, rows.handle, this.readBack));
  }

  /** Reading a replica-local variable in the cross-replica context takes a collective, so there the caller has to ask. */
  private get readBack(): i32 { return i32(raw.inCrossReplicaContext() == 0 || raw.isMirrored(this.handle) != 0); }
}

/** The component's variable of that name, which is created if it is new. */
export function createVariable(name: string, spec: VariableSpec): Variable {
  const record = spec.initializer.spec(spec.shape).put("dtype", spec.dtype).put("l1", spec.l1).put("l2", spec.l2);
  record.put("collections", spec.collections).put("aggregation", spec.aggregation).put("partitionable", spec.partitionable);
  if (spec.untrainable) record.put("trainable", false);
  if (spec.replicaLocal) record.put("synchronization", "replica_local");
  const neighbor = spec.colocateWith;
  if (neighbor) record.put<Variable>("colocate_with", neighbor);
  return new Variable(raw.createVariable(name, record.handle));
}

/** The value of a trainable float32 variable, which is created if it is new. */
export function weight(name: string, initializer: Initializer, shape: i32[]): Tensor {
  return createVariable(name, { shape, initializer }).read();
}
