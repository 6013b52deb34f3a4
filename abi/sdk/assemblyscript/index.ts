/**
 * The AssemblyScript SDK for trainhost plugins.
 *
 * A plugin registers its components at the top level, and passes on the two exports:
 *
 *     import { Tensor, layer, option } from "./sdk";
 *     export { trainhost_call, trainhost_describe } from "./sdk";
 *
 *     const factor = option<f64>("factor", "What to multiply by.").byDefault(2);
 *     layer("scale", "Multiplies by a constant.", (x: Tensor): Tensor => x.scale(factor.value)).options([factor]);
 *
 * The host calls a component once per input shape and replays the recorded graph natively. A wrong call stops the
 * plugin, and the host tells the user what was wrong. Tensors and variables are valid until the function that got them
 * returns; all lasting state belongs in variables, never in globals.
 */

export { Aggregation, DType } from "./raw";
export { Attrs } from "./attrs";
export { computeDType, fail, globalStep, hasOp, log, omit, trainable, training } from "./call";
export { Component, Input, layer, loss, metric, multiLayer, unsupervisedLoss, unsupervisedMetric } from "./component";
export { trainhost_call, trainhost_describe } from "./exports";
export { Buffer, Kernel, KernelOutput, KernelRun } from "./kernel";
export { AnyOption, LayerOption, Option, layerOption, option, recordOption } from "./option";
export { Optimizer, Sparse, Target, jointOptimizer, optimizer, step } from "./optimizer";
export * from "./architecture";
export { GgufFile, GgufTensor } from "./gguf";
export * from "./loops";
export * from "./masks";
export * from "./method";
export * from "./ops";
export * from "./replicas";
export * from "./scopes";
export * from "./tally";
export { Tensor, gradients, op, scalar } from "./tensor";
export * from "./variable";
