// Metrics that are no ratio of two sums, such as F1 or the area under a curve.

import { Attrs } from "./attrs";
import { Current } from "./call";
import { Component, Input } from "./component";
import { Tensor } from "./tensor";

/** What a metric remembers. */
export class Tally {
  /** Summed over all batches and replicas, so their shapes cannot depend on the rows. Count in int32, which is exact. */
  totals: Tensor[] = [];
  /** Joined along their first axis, which is the batch, in the order of the data. */
  rows: Tensor[] = [];
}

type TallyFunction = (predictions: Tensor, labels: Tensor, mask: Tensor) => Tally;
type UnsupervisedTallyFunction = (predictions: Tensor) => Tally;
type ResultFunction = (tally: Tally) => Tensor;

/** Without closures, adapt has to be handed the author's function. */
class Tallying<F> extends Component {
  constructor(
    name: string, doc: string, private tally: F, private result: ResultFunction, private adapt: (tally: F, call: Attrs) => Tally,
  ) {
    super(name, "metric", doc);
    this.description.set("tally", true).set("requires", ["tally"]);
  }

  run(hook: string, call: Attrs): void {
    if (hook == "result") {
      call.put("outputs", this.result({ totals: call.objects<Tensor>("totals"), rows: call.objects<Tensor>("rows") }));
      return;
    }
    const tally = this.adapt(this.tally, call);
    call.put("totals", tally.totals).put("rows", tally.rows);
  }
}

/**
 * Adds such a metric. tally says what to remember of one replica's rows. Its bool mask has the labels' shape, and is false
 * where a label is ignored or padding and must not count. result turns the tally of all the data, whose totals are all floats,
 * into a scalar, which is NaN where the metric is undefined. The host computes it once an evaluation, in float64.
 */
export function tallyMetric(name: string, doc: string, tally: TallyFunction, result: ResultFunction): Component {
  return new Tallying<TallyFunction>(name, doc, tally, result, (f: TallyFunction, call: Attrs): Tally => {
    const inputs = call.objects<Tensor>("inputs");
    if (inputs.length == 1) throw new Error("it has one input, so add it with unsupervisedTallyMetric");
    return f(inputs[0], inputs[1], call.object<Tensor>("mask"));
  });
}

/** Adds such a metric of the predictions alone. */
export function unsupervisedTallyMetric(name: string, doc: string, tally: UnsupervisedTallyFunction, result: ResultFunction): Component {
  const adapt = (f: UnsupervisedTallyFunction, call: Attrs): Tally => f(call.object<Tensor>("inputs"));
  return new Tallying<UnsupervisedTallyFunction>(name, doc, tally, result, adapt).inputs([new Input("predictions")]);
}

/** What such a metric's labels stand for: "class_numbers", "one_hot", "binary", "probabilities", or the "values" of a regression. */
export function labelKind(): string { return Current.call.get<string>("label_kind"); }

/** What turns its predictions into probabilities: "sigmoid", "softmax", or "" for nothing. */
export function activation(): string { return Current.call.get<string>("activation"); }

/** The class that a metric of one class should take by default: the rarest of named classes, or else 1. */
export function positiveClass(): i32 { return Current.call.get<i32>("positive_class"); }

/** Says, in tally, that the result is that of one class. The run then tells the user which. */
export function nameClass(index: i32): void { Current.call.put("class", index); }
