import { Attrs } from "./attrs";
import * as raw from "./raw";
import { DType } from "./raw";
import { Tensor } from "./tensor";

/** The records of the running call. */
export class Current {
  static call: Attrs = new Attrs(0);
  /** The call's record, or that of the variable which an optimizer is updating. */
  static optionsOwner: Attrs = new Attrs(0);
}

/** Stops the plugin with a message that should name the cause and the way out. */
export function fail(message: string): void {
  raw.fail(message);
}

/** Writes a line to the host's log, while tracing. debugPrint shows values at run time. */
export function log(message: string): void {
  raw.log(message);
}

export function hasOp(name: string): bool {
  return raw.hasOp(name) != 0;
}

/** Whether a training step is being traced, and not inference. */
export function training(): bool {
  return Current.call.get<bool>("training");
}

/** Whether the job lets this layer learn. */
export function trainable(): bool {
  return Current.call.get<bool>("trainable");
}

/** The dtype that layers take and return: 16 bits under mixed precision. */
export function computeDType(): DType {
  return Current.call.get<DType>("compute_dtype");
}

/** The number of updates so far, as an int64 scalar. In a saved model it is that of its weights. */
export function globalStep(): Tensor {
  return new Tensor(raw.globalStep());
}

/**
 * Says that a layer does not give these of its declared outputs with its present options, and returns only the others. The first
 * cannot be omitted. A job that reads one is refused, and a calling layer can ask whether one exists.
 */
export function omit(outputs: string[]): void {
  Current.call.put("omitted", outputs);
}
