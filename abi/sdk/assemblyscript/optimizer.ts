import { Attrs } from "./attrs";
import { Current } from "./call";
import { Component } from "./component";
import * as raw from "./raw";
import { Tensor } from "./tensor";
import { Variable } from "./variable";

/** A gradient of some rows. Indices are distinct, and padded with ones that gather reads as zeros and scatters ignore. */
export class Sparse {
  /** dense is the same gradient with zeros in the other rows. It costs nothing unless it is used. */
  constructor(readonly indices: Tensor, readonly values: Tensor, readonly dense: Tensor) {}
}

/** A variable to train, with its reduced gradient. */
export class Target {
  private record: Attrs;

  constructor(handle: u32) {
    this.record = new Attrs(handle);
  }

  get variable(): Variable { return this.record.object<Variable>("variable"); }
  get name(): string { return this.record.get<string>("name"); }
  get collections(): string[] { return this.record.get<string[]>("collections"); }
  get grad(): Tensor { return this.record.object<Tensor>("gradient"); }
  get rate(): Tensor { return this.record.object<Tensor>("learning_rate"); }

  /** Set if the gradient is sparse and the optimizer has a sparse rule. */
  get sparse(): Sparse | null {
    const record = this.record;
    return record.has("indices") ? new Sparse(record.object<Tensor>("indices"), record.object<Tensor>("values"), this.grad) : null;
  }

  /** From now on, options have the values that the job gives this variable. */
  useOptions(): void {
    Current.optionsOwner = this.record;
  }
}

type Rule = (v: Variable, grad: Tensor, rate: Tensor) => void;
type SparseRule = (v: Variable, grad: Sparse, rate: Tensor) => void;
type JointRule = (targets: Target[]) => void;
export type EvaluationRule = (v: Variable) => Tensor | null;

/** Rules run in the cross-replica context, on gradients that are already summed, accumulated, unscaled and clipped. */
export class Optimizer extends Component {
  private sparseRule: SparseRule | null = null;
  private evaluationRule: EvaluationRule | null = null;

  constructor(name: string, doc: string, private rule: Rule | null, private jointRule: JointRule | null) {
    super(name, "optimizer", doc);
  }

  /** Adds a rule for gradients that touch only some rows. Without one, they read as dense. */
  sparse(rule: SparseRule): Optimizer {
    this.sparseRule = rule;
    this.description.set("sparse", true);
    return this;
  }

  /** Supplies the weights for evaluation and the saved model; null keeps the variable. The rule cannot write. */
  evaluationWeights(rule: EvaluationRule): Optimizer {
    this.evaluationRule = rule;
    this.description.set<string[]>("hooks", ["evaluation_weights"]);
    return this;
  }

  run(hook: string, call: Attrs): void {
    if (hook == "update") {
      raw.mergeCall([]);
      raw.reduceGradients();
      this.update(call.objects<Target>("variables"));
      raw.mergeReturn([]);
    } else {
      putEvaluationWeights(call, this.evaluationRule!);
    }
  }

  private update(targets: Target[]): void {
    const jointRule = this.jointRule;
    if (jointRule) {
      jointRule(targets);
      return;
    }
    for (let i = 0; i < targets.length; i++) {
      const target = targets[i];
      const sparse = target.sparse;
      target.useOptions();
      if (sparse) this.sparseRule!(target.variable, sparse, target.rate);
      else this.rule!(target.variable, target.grad, target.rate);
    }
  }
}

/** Runs the hook evaluation_weights. */
export function putEvaluationWeights(call: Attrs, rule: EvaluationRule): void {
  const records = call.objects<Attrs>("variables");
  for (let i = 0; i < records.length; i++) {
    Current.optionsOwner = records[i];
    const weight = rule(records[i].object<Variable>("variable"));
    if (weight) records[i].put<Tensor>("evaluation_weight", weight);
  }
}

/** Adds an optimizer, given its update rule for one variable. */
export function optimizer(name: string, doc: string, rule: Rule): Optimizer {
  return new Optimizer(name, doc, rule, null);
}

/** Adds an optimizer that needs all variables at once, for a global norm or shared state. */
export function jointOptimizer(name: string, doc: string, rule: JointRule): Component {
  return new Optimizer(name, doc, null, rule);
}

/**
 * The optimizer's updates before this one, as an int64 scalar. It is globalStep, unless a method applies the optimizer more or
 * less often than once a step. Only optimizers have it.
 */
export function step(): Tensor {
  return Current.call.object<Tensor>("step");
}
