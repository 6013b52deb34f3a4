// AssemblyScript has no closures, so a scope is a pair of calls. A tensor made between them is valid afterwards only
// if the closing call hands it out.

import { Attrs } from "./attrs";
import * as raw from "./raw";
import { Handle } from "./raw";
import { Tensor, handlesOf, tensorsOf } from "./tensor";

/** Starts the branch for when a bool scalar is true. Both branches are traced, and only the one taken runs. */
export function ifBegin(condition: Tensor): void { raw.ifBegin(condition.handle); }

/** Ends the first branch with its results, and starts the second. */
export function ifElse(results: Tensor[] = []): void { raw.ifElse(handlesOf(results)); }

/** Ends the second branch with its results, and returns those of the branch taken. */
export function ifEnd(results: Tensor[] = []): Tensor[] {
  const handles = handlesOf(results);
  raw.ifEnd(handles);
  return tensorsOf(handles);
}

/** Another gradient rule for outputs. List every tensor that should learn among the inputs, weights too. */
export class CustomGradient {
  /** The gradient of each output. */
  readonly upstream: Tensor[];

  constructor(inputs: Tensor[], outputs: Tensor[]) {
    const handles = handlesOf(outputs);
    raw.gradientBegin(handlesOf(inputs), handles);
    this.upstream = tensorsOf(handles);
  }

  /** Takes the gradient of each input, or null for none, and returns the outputs to use from now on. */
  end(gradients: Array<Tensor | null>): Tensor[] {
    const outputs = handlesOf(this.upstream);
    raw.gradientEnd(gradients.map<Handle>((g: Tensor | null): Handle => (g ? g.handle : 0)), outputs);
    return tensorsOf(outputs);
  }
}

/** A step that becomes one accelerator program on every core. Its name is "training" or "inference". */
export class TPUContext {
  constructor(readonly name: string, readonly replicas: i32) {}
}

/** The TPU context around the caller, however deeply it is nested, or null. */
export function enclosingTPUContext(): TPUContext | null {
  const record = new Attrs(raw.enclosingTpuContext());
  return record.handle ? new TPUContext(record.get<string>("name"), record.get<i32>("replicas")) : null;
}

/** Leaves the TPU context: what follows runs on the host, between device programs. */
export function outsideBegin(): void { raw.outsideBegin(); }

/** Restores the TPU context. */
export function outsideEnd(results: Tensor[] = []): void { raw.outsideEnd(handlesOf(results)); }

/** Runs another layer, from any loaded module. Its variables are called LAYER/name/VARIABLE, and are shared by name. */
export function callComponent(component: string, name: string, inputs: Tensor[], options: Attrs | null = null): Tensor[] {
  return new Attrs(raw.callComponent(component, name, options ? options.handle : 0, handlesOf(inputs))).objects<Tensor>("outputs");
}

/** Adds to the training loss the mean, over the global batch, of a scalar or of values per row. */
export function addLoss(value: Tensor): void { raw.addLoss(value.handle); }

/** Writes the mean of value, over the global batch, to the metrics of each step as LAYER/name. */
export function summary(name: string, value: Tensor): void { raw.summary(name, value.handle); }

/**
 * Shows the first images of the global batch in TensorBoard, at intervals during training. They are [rows, height, width], or
 * [rows, height, width, channels] with 1, 3 or 4 channels. Floats go from 0 to 1, and integers to 255.
 */
export function imageSummary(name: string, images: Tensor): void { raw.imageSummary(name, images.handle); }

/** Shows the distribution of values over the global batch in TensorBoard, at intervals during training. */
export function histogramSummary(name: string, values: Tensor): void { raw.histogramSummary(name, values.handle); }

/** Logs the start of value when the step runs, a limited number of times. */
export function debugPrint(label: string, value: Tensor): void { raw.debugPrint(label, value.handle); }
