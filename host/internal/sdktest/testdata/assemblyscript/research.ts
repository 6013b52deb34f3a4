// The twin of ../go/research.go.

import * as sdk from "../../../../../abi/sdk/assemblyscript";
import { Attrs, DType, Initializer, Scan, Tensor, Variable, While, scalar } from "../../../../../abi/sdk/assemblyscript";

function keep(name: string, value: Tensor): void {
  sdk.createVariable(name, { shape: value.shape, untrainable: true }).assign(value);
}

function vector(values: f64[]): Tensor { return sdk.fromValues([values.length], values); }

function constant(value: f64): Tensor { return sdk.fill([], value); }

function halve(maxTurns: i32): Tensor {
  const start = constant(20);
  const loop = new While(start.greater(scalar(3)), [start], maxTurns);
  const half = loop.carries[0].scale(0.5);
  return loop.end(half.greater(scalar(3)), [half])[0];
}

sdk.layer("loops", "", (x: Tensor): Tensor => {
  const xs = vector([1, 2, 4]);
  let loop = new Scan([constant(0), constant(1)], [xs]);
  let total = loop.carries[0] + loop.slices[0];
  const results = loop.end([total, loop.carries[1] * loop.slices[0]], [total]);
  keep("total", results.carries[0]);
  keep("running", results.outputs[0]);

  loop = new Scan([constant(0)], [xs], { reverse: true });
  total = loop.carries[0] + loop.slices[0];
  keep("reversed", loop.end([total], [total]).outputs[0]);

  loop = new Scan([constant(0)], [], { length: 4 });
  keep("turns", loop.end([loop.carries[0] + loop.index.cast(DType.Float32)]).carries[0]);

  keep("halved", halve(100));
  keep("bounded", halve(2));
  const gradient = sdk.gradients(results.carries[1], [xs])[0];
  keep("gradient", gradient);
  keep("second", sdk.gradients(gradient, [xs])[0]);
  keep("step", sdk.globalStep());
  return x;
}).randomInference();

sdk.layer("algebra", "", (x: Tensor): Tensor => {
  const xs = vector([1, 4, 2]);
  const top = xs.topK(2, 0);
  keep("largest", top[0]);
  keep("positions", top[1]);
  keep("eigenvalues", vector([2, 1, 1, 2]).reshape([2, 2]).eigh()[0]);
  keep("suffixes", xs.cumsumWith(0, { reverse: true }));
  keep("window", xs.dynamicSlice(sdk.fill([], 1, DType.Int32), 0, 2));
  const w = sdk.createVariable("inner/w", { shape: [2, 2], initializer: Initializer.orthogonal(2) }).read();
  keep("gram", sdk.einsum([w, w], "ik,jk->ij"));
  return x;
});

sdk.layer("padding", "", (x: Tensor): Tensor => {
  const m = vector([1, 2, 3, 4]).reshape([1, 2, 2]);
  const split = sdk.splitMask(-sdk.withMask(m, vector([1, 0]).reshape([1, 2]).cast(DType.Bool)));
  keep("filled", sdk.fillMasked(split.values, split.mask, 9));
  keep("unmasked", sdk.fillMasked(split.values, sdk.maskOf(split.values), 9));
  return x;
});

sdk.layer("plots", "", (x: Tensor): Tensor => {
  sdk.imageSummary("picture", x.reshape([-1, 1, 2]));
  sdk.histogramSummary("spread", x);
  return x;
});

const inner = sdk.layerOption("layer", "").required(`{"type": "relu"}`);
const factor = sdk.option<f64>("factor", "").byDefault(1).ifNull(3);

sdk.multiLayer("outer", "", (inputs: Tensor[]): Tensor[] => {
  const name = inner.layerName;
  const outputs = inner.call(name ? name : inner.component, inputs);
  keep("facts", vector([factor.value, f64(inner.flag("use_bias")), f64(outputs[outputs.length - 1].exists)]));
  sdk.omit(["extra"]);
  return [outputs[0]];
}).options([inner, factor]).outputs(["output", "extra"]);

const shift = sdk.option<f64>("shift", "").byDefault(1);

function tour(): Tensor {
  const x = sdk.column("x");
  const first = sdk.callModel({ loss: true, outputs: ["drop"] });
  const again = sdk.callModel({ outputs: ["drop"], randomAs: first, discardWrites: true });
  keep("repeated", sdk.batchMean((first.outputs[0] - again.outputs[0]).abs()));
  keep("slope", sdk.batchMean(sdk.inputGradients(first.loss, [x])[0].abs()));

  const kernel = sdk.modelVariables(["a"]);
  const doubled = [kernel[0].read().scale(2)];
  const columns = new Attrs().put("x", x.shift(shift.value));
  const masks = new Attrs().put("y", sdk.columnMask("y")!.and(x.greater(scalar(1))));
  const moved = sdk.callModel({ loss: true, training: false, variables: kernel, weights: doubled, columns, masks });
  keep("moved", moved.loss);
  keep("moved_gradient", sdk.weightGradients(moved.loss, doubled)[0]);

  const given = sdk.callModel({ outputs: ["b"], values: new Attrs().put("drop", x), discardWrites: true });
  keep("given", sdk.batchMean(given.outputs[0].square()));
  keep("facts", vector([sdk.modelState().length, first.variables.length, sdk.columnMask("x") ? 1 : 0]));

  sdk.applyGradients("other", kernel, sdk.weightGradients(first.loss, kernel));
  sdk.minimize("", first.loss, first.variables);
  return first.loss;
}

sdk.method("tour", "", tour)
  .ownLoss()
  .exampleJob("{train: {batch_size: 4}}")
  .evaluationWeights((v: Variable): Tensor | null => v.read().shift(100))
  .options([shift]);
