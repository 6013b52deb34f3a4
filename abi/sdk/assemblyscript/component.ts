import { Attrs } from "./attrs";
import { JsonObject } from "./json";
import { AnyOption, describeOptions } from "./option";
import { Tensor } from "./tensor";

/** The module's components, by name. */
export const components: Map<string, Component> = new Map<string, Component>();

/** Describes a tensor that a component takes. */
export class Input {
  readonly description: JsonObject = new JsonObject();

  /** dtype is "float", "int" or "any". */
  constructor(name: string, dtype: string = "float") {
    this.description.set("name", name).set("dtype", dtype);
  }

  /** An example of one row, for `trainhost plugin test`. */
  shape(shape: i32[]): Input { return this.describe("shape", shape); }
  /** The least and the greatest value for examples. */
  range(min: f64, max: f64): Input { return this.describe("min", min).describe("max", max); }
  /** Lets the last input repeat. */
  variadic(): Input { return this.describe("variadic", true); }
  /** Lets this input and those after it be left out. */
  optional(): Input { return this.describe("optional", true); }

  private describe<V>(key: string, value: V): Input {
    this.description.set(key, value);
    return this;
  }
}

/** A registered layer, loss, metric, optimizer, method or architecture. Its methods add to its description. */
export abstract class Component {
  readonly description: JsonObject = new JsonObject();

  constructor(name: string, kind: string, doc: string) {
    this.description.set("name", name).set("kind", kind).set("doc", doc);
    if (components.has(name)) throw new Error(`two components are called ${name}`);
    components.set(name, this);
  }

  abstract run(hook: string, call: Attrs): void;

  options(options: AnyOption[]): Component { return this.describe("options", describeOptions(options)); }
  /** The default is one float input for a layer or an unsupervised component, and float predictions and labels of one shape otherwise. */
  inputs(inputs: Input[]): Component {
    return this.describe("inputs", inputs.map<JsonObject>((input: Input): JsonObject => input.description));
  }
  /** Names the results of a layer that has several. */
  outputs(names: string[]): Component { return this.describe("outputs", names); }
  /** Names the variables that a layer may create. */
  variables(names: string[]): Component { return this.describe("variables", names); }
  /** Says whether a "higher" or a "lower" value of a metric is better, for early stopping. */
  better(way: string): Component { return this.describe("better", way); }
  /** Declares that a row's result depends on the other rows of its replica. */
  perReplicaStatistics(): Component { return this.describe("per_replica_statistics", true); }
  /** Declares a gradient that is not the derivative, on purpose. */
  surrogateGradient(): Component { return this.describe("surrogate_gradient", true); }
  /** Declares that it draws random numbers in inference on purpose, as Monte Carlo dropout does. */
  randomInference(): Component { return this.describe("random_inference", true); }
  /** Declares a sparse rule that, on purpose, skips the rows without a gradient, as in lazy Adam. */
  lazySparse(): Component { return this.describe("lazy_sparse", true); }
  /** An optimizer's default rate. */
  learningRate(rate: f64): Component { return this.describe("learning_rate", rate); }

  private describe<V>(key: string, value: V): Component {
    this.description.set(key, value);
    return this;
  }
}

/** A component that maps inputs to outputs. Without closures, adapt has to be handed the author's function. */
class Forward<F> extends Component {
  constructor(name: string, kind: string, doc: string, private forward: F, private adapt: (forward: F, inputs: Tensor[]) => Tensor[]) {
    super(name, kind, doc);
  }

  run(_hook: string, call: Attrs): void {
    call.put("outputs", this.adapt(this.forward, call.objects<Tensor>("inputs")));
  }
}

type LayerFunction = (x: Tensor) => Tensor;
type MultiLayerFunction = (inputs: Tensor[]) => Tensor[];
type LossFunction = (predictions: Tensor, labels: Tensor) => Tensor;
type MetricFunction = (predictions: Tensor, labels: Tensor) => Tensor[];
type UnsupervisedMetricFunction = (predictions: Tensor) => Tensor[];

function labelsOf(inputs: Tensor[]): Tensor {
  if (inputs.length == 1) throw new Error("it has one input, so add it with unsupervisedLoss or unsupervisedMetric");
  return inputs[1];
}

/** Adds a layer. The first axis is the batch, and may be empty. */
export function layer(name: string, doc: string, forward: LayerFunction): Component {
  return new Forward<LayerFunction>(name, "layer", doc, forward, (f: LayerFunction, x: Tensor[]): Tensor[] => [f(x[0])]);
}

/** Adds a layer with several inputs or outputs. */
export function multiLayer(name: string, doc: string, forward: MultiLayerFunction): Component {
  return new Forward<MultiLayerFunction>(name, "layer", doc, forward, (f: MultiLayerFunction, x: Tensor[]): Tensor[] => f(x));
}

/** Adds a loss, which returns a value for each row, or for each position of each row. The host reduces them. */
export function loss(name: string, doc: string, losses: LossFunction): Component {
  return new Forward<LossFunction>(name, "loss", doc, losses, (f: LossFunction, x: Tensor[]): Tensor[] => [f(x[0], labelsOf(x))]);
}

/** Adds a loss of the predictions alone. It takes no target, so a job with it needs no labels. */
export function unsupervisedLoss(name: string, doc: string, losses: LayerFunction): Component {
  const component = new Forward<LayerFunction>(name, "loss", doc, losses, (f: LayerFunction, x: Tensor[]): Tensor[] => [f(x[0])]);
  return component.inputs([new Input("predictions")]);
}

/** Adds a metric, which returns two scalars: a sum and a count. The host totals each over the data, and divides. */
export function metric(name: string, doc: string, measure: MetricFunction): Component {
  return new Forward<MetricFunction>(name, "metric", doc, measure, (f: MetricFunction, x: Tensor[]): Tensor[] => f(x[0], labelsOf(x)));
}

/** Adds a metric of the predictions alone. */
export function unsupervisedMetric(name: string, doc: string, measure: UnsupervisedMetricFunction): Component {
  const adapt = (f: UnsupervisedMetricFunction, x: Tensor[]): Tensor[] => f(x[0]);
  return new Forward<UnsupervisedMetricFunction>(name, "metric", doc, measure, adapt).inputs([new Input("predictions")]);
}
