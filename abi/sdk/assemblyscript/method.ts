// A method owns the training step: it calls the model, takes gradients and applies updates, as often as it likes. The host
// makes that right over replicas and accumulated batches, and under loss scaling. The plain step is
//
//     const pass = callModel({ loss: true });
//     minimize("", pass.loss, pass.variables);
//     return pass.loss;

import { Attrs } from "./attrs";
import { Current } from "./call";
import { Component } from "./component";
import { EvaluationRule, putEvaluationWeights } from "./optimizer";
import * as raw from "./raw";
import { Handle } from "./raw";
import { Shaped, Tensor, handlesOf, tensorsOf } from "./tensor";
import { Variable } from "./variable";

type StepFunction = () => Tensor;

/** Its inputs are the columns of the data that it reads, if the model and the losses may not. */
export class Method extends Component {
  private evaluationRule: EvaluationRule | null = null;

  constructor(name: string, doc: string, private step: StepFunction) {
    super(name, "method", doc);
  }

  /** Declares that it computes its own losses, so that a job with it needs none. */
  ownLoss(): Method {
    this.description.set("own_loss", true);
    return this;
  }

  /** For a method that needs a particular model: the YAML of the job's keys that `trainhost plugin test` trains it with. */
  exampleJob(yaml: string): Method {
    this.description.set("example_job", yaml);
    return this;
  }

  /** Supplies the weights for evaluation and the saved model; null keeps the variable. The rule cannot write. */
  evaluationWeights(rule: EvaluationRule): Method {
    this.evaluationRule = rule;
    this.description.set<string[]>("hooks", ["evaluation_weights"]);
    return this;
  }

  run(hook: string, call: Attrs): void {
    if (hook == "step") call.put("loss", this.step());
    else putEvaluationWeights(call, this.evaluationRule!);
  }
}

/** Adds a method, given its step, which returns the loss to log. */
export function method(name: string, doc: string, step: StepFunction): Method {
  return new Method(name, doc, step);
}

/** This replica's rows of a column of the batch, such as "x" or "y". Only methods have columns. */
export function column(name: string): Tensor {
  return Current.call.object<Attrs>("columns").object<Tensor>(name);
}

/** Bools that are false where a column has no value, as in padding, or null if it has all. */
export function columnMask(name: string): Tensor | null {
  const masks = Current.call.object<Attrs>("masks");
  return masks.has(name) ? masks.object<Tensor>(name) : null;
}

/** One application of the model. By default it trains, reads the batch and the variables, and draws new random numbers. */
export class ModelCall {
  /** The layers whose results to return, as "LAYER" or "LAYER:OUTPUT". Only the layers that they need run. */
  outputs: string[] = [];
  /** Asks for the job's loss: its weighted losses, those that layers add, and the regularizers. */
  loss: bool = false;
  /** Replaces columns of the batch, for the model and the losses: `new Attrs().put("x", mixed)`. */
  columns: Attrs = new Attrs();
  /** Replaces their masks. */
  masks: Attrs = new Attrs();
  /** Layers' results, which are then not computed. "input" and "input:NAME" give an input without changing a target. */
  values: Attrs = new Attrs();
  variables: Variable[] = [];
  /** A mirrored tensor to read in place of each of variables. */
  weights: Tensor[] = [];
  /** false runs the layers as an evaluation does. */
  training: bool = true;
  /** Keeps the layers from moving their state, such as batch norm's statistics. */
  discardWrites: bool = false;
  /** Repeats the random numbers of an earlier call. */
  randomAs: ModelResult | null = null;
}

/** What a call of the model gives. */
export class ModelResult {
  constructor(private record: Attrs) {}

  /** In the order of the call's. Floats are float32. */
  get outputs(): Tensor[] { return this.record.objects<Tensor>("outputs"); }
  /** The trainable variables of the layers that ran. */
  get variables(): Variable[] { return this.record.objects<Variable>("variables"); }
  /** Which random numbers the call drew. */
  get stream(): i64 { return this.record.get<i64>("stream"); }

  /** A mirrored scalar over all rows of the step. */
  get loss(): Tensor {
    if (!this.record.has("loss")) raw.fail("this call of the model has no loss; ask for it with { loss: true }");
    return this.record.object<Tensor>("loss");
  }
}

/** Applies the model, or a part of it, to the batch. */
export function callModel(call: ModelCall): ModelResult {
  const spec = new Attrs().put("outputs", call.outputs).put("loss", call.loss);
  spec.put("columns", call.columns).put("masks", call.masks).put("values", call.values);
  spec.put("variables", call.variables).put("weights", call.weights);
  spec.put("training", call.training).put("discard_writes", call.discardWrites);
  const earlier = call.randomAs;
  if (earlier) spec.put("stream", earlier.stream);
  return new ModelResult(new Attrs(raw.callModel(spec.handle)));
}

/** The variables that the job trains: all, or those that match a layer's name or a glob. */
export function modelVariables(patterns: string[] = []): Variable[] {
  return findVariables(patterns).objects<Variable>("variables");
}

/** The model's other variables, such as moving statistics and frozen weights. */
export function modelState(patterns: string[] = []): Variable[] {
  return findVariables(patterns).objects<Variable>("state");
}

function findVariables(patterns: string[]): Attrs {
  return new Attrs(raw.findVariables(new Attrs().put("variables", patterns).handle));
}

/** The mean of a scalar or of values per row over all rows of the step, as a mirrored scalar with a gradient. */
export function batchMean(value: Tensor): Tensor { return new Tensor(raw.batchMean(value.handle)); }

/**
 * The gradient of a loss for each variable, or for each mirrored tensor that stood in for one. They are those of all rows of
 * the step, unscaled, and have gradients too. A loss that is no mirrored scalar stands for its batchMean.
 */
export function weightGradients<W extends Shaped>(loss: Tensor, weights: W[]): Tensor[] {
  const handles = weightHandles(weights);
  raw.weightGradients(loss.handle, handles);
  return tensorsOf(handles);
}

/** weightGradients for tensors of this replica's rows, such as a column or a layer's result. */
export function inputGradients(loss: Tensor, inputs: Tensor[]): Tensor[] {
  const handles = handlesOf(inputs);
  raw.inputGradients(loss.handle, handles);
  return tensorsOf(handles);
}

/**
 * Clips mirrored gradients and runs the job's optimizer on them. Later calls see the new weights. Each name of an optimizer
 * has its own slots and its own count of updates. A method that needs only one leaves the name empty.
 */
export function applyGradients(optimizer: string, variables: Variable[], gradients: Tensor[]): void {
  raw.applyGradients(optimizer, weightHandles(variables), handlesOf(gradients));
}

/** Applies the gradients of a loss. */
export function minimize(optimizer: string, loss: Tensor, variables: Variable[]): void {
  applyGradients(optimizer, variables, weightGradients(loss, variables));
}

function weightHandles<W extends Shaped>(weights: W[]): Handle[] {
  return weights.map<Handle>((weight: W): Handle => weight.handle);
}
