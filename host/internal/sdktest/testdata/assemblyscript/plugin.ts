// The compiler skips code that nothing calls, so this module uses all of the SDK.

import * as sdk from "../../../../../abi/sdk/assemblyscript";
import { Aggregation, Attrs, DType, Initializer, Input, Kernel, KernelOutput, KernelRun, Sparse, Target, Tensor, Variable, option, scalar } from "../../../../../abi/sdk/assemblyscript";
import "./exported";
import "./research";
export { trainhost_call, trainhost_describe } from "../../../../../abi/sdk/assemblyscript";

function vector(values: f64[]): Tensor {
  return sdk.op("constant", [], new Attrs().put("values", values).put("shape", [values.length]).put("dtype", DType.Float32));
}

/** Reports the distance from the right values as a summary. */
function expect(name: string, got: Tensor, want: f64[]): void {
  assert(got.size == want.length, name);
  sdk.summary(name, (got.cast(DType.Float32).reshape([-1]) - vector(want)).abs().sum());
}

function arithmetic(): void {
  const a = vector([1, 4]), b = vector([2, 4]), half = vector([0.5]);
  expect("operators", -(a + b) * b / a - a ** b + a % scalar(3), [-6, -263]);
  expect("extremes", sdk.concat([a.maximum(b), a.minimum(b), a.clip(2, 3), a.lerp(b, 0.5).scale(2).shift(1)], 0), [2, 4, 1, 4, 2, 3, 4, 9]);
  const less = a.less(b), same = a.equal(b);
  const truths = [less, same, a.notEqual(b), a.lessEqual(b), a.greater(b), a.greaterEqual(b), less.and(same), less.or(same), less.not(), a.isFinite()];
  expect("logic", sdk.concat(truths, 0), [1, 0, 0, 1, 1, 0, 1, 1, 0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1]);
  expect("where", sdk.where(less, a, -b), [1, -4]);
  expect("powers", sdk.concat([half.square(), half.sqrt(), half.rsqrt(), half.exp(), half.log(), half.log1p()], 0),
    [0.25, Math.SQRT1_2, Math.SQRT2, Math.exp(0.5), -Math.LN2, Math.log(1.5)]);
  expect("curves", sdk.concat([half.sin(), half.cos(), half.tanh(), half.sigmoid(), half.softplus(), half.erf()], 0),
    [Math.sin(0.5), Math.cos(0.5), Math.tanh(0.5), 0.62245933, 0.97407698, 0.52049988]);
  expect("steps", sdk.concat([half.sign(), (-half).relu(), half.floor(), half.ceil(), half.round(), half.stopGradient()], 0), [1, 0, 0, 1, 0, 0.5]);
}

function arrays(): void {
  const m = sdk.iota(6).cast(DType.Float32).reshape([2, 3]);
  expect("layout", m.transpose([1, 0]).slice(0, 1, 3).pad([0, 0, 1, 0]), [0, 1, 4, 0, 2, 5]);
  expect("gather", m.gather(sdk.fill([1], 1, DType.Int32)), [3, 4, 5]);
  expect("argmax", m.argmax().oneHot(3), [0, 0, 1, 0, 0, 1]);
  expect("matmul", m.matmul(m, true).matmul(sdk.fill([1], 1).broadcastTo([2, 1])), [19, 64]);
  expect("softmax", m.softmax(0).log() - m.logSoftmax(0), [0, 0, 0, 0, 0, 0]);
  expect("reductions", sdk.concat([m.sum([0]), m.mean([1]), m.max([1]), m.min([], true).reshape([1])], 0), [3, 5, 7, 1, 4, 2, 5, 0]);
  expect("moments", sdk.concat(m.moments([0]), 0), [1.5, 2.5, 3.5, 2.25, 2.25, 2.25]);
  expect("truncated", sdk.weight("truncated", Initializer.truncatedNormal(5, 1), [2000]).max().round(), [7]);
  expect("random", sdk.concat([sdk.randomUniform([99]).min([], true), sdk.randomNormal([99]).min([], true)], 0).sign(), [1, -1]);
}

function variables(): void {
  expect("initializers", sdk.concat([
    sdk.weight("ones", Initializer.ones, [1]), sdk.weight("uniform", Initializer.uniform(2, 3), [1]).floor(),
    sdk.weight("normal", Initializer.normal(5, 0.01), [1]).round(), sdk.weight("from", Initializer.from(vector([7])), [1]),
  ], 0), [1, 2, 5, 7]);
  const v = sdk.createVariable("local", { shape: [2], replicaLocal: true, aggregation: Aggregation.Sum, collections: ["state"] });
  v.assign(vector([1, 2]));
  v.assignAdd(vector([4, 4]));
  v.assignSub(vector([1, 1]));
  expect("writes", v.moveToward(vector([0, 1]), 0.5), [2, 3]);
  const row = sdk.iota(1);
  expect("scatters", sdk.concat([
    v.scatterUpdate(row, vector([5])), v.scatterAdd(row, vector([3])), v.scatterSub(row, vector([2])), v.scatterMul(row, vector([4])),
    v.scatterDiv(row, vector([2])), v.scatterMin(row, vector([9])), v.scatterMax(row, vector([10])),
  ], 0), [5, 3, 8, 3, 6, 3, 24, 3, 12, 3, 9, 3, 10, 3]);
  const mirrored = sdk.createVariable("mirrored", { untrainable: true, partitionable: false, initializer: Initializer.constant(3) });
  expect("colocated", sdk.createVariable("count", { dtype: DType.Int32, colocateWith: mirrored }).read().cast(DType.Float32) + mirrored.read(), [3]);
}

function scopes(): void {
  assert(sdk.replicaCount() == 2 && !sdk.inCrossReplicaContext());
  const id = sdk.replicaId().cast(DType.Float32).shift(1);
  expect("rows", sdk.globalRows() - sdk.localRows(), [4]);
  expect("all_reduce", sdk.allReduce(Aggregation.Mean, [id])[0], [1.5]);
  sdk.mergeCall([id]);
  const merged = [sdk.reduce(Aggregation.Sum, id), sdk.batchReduce(Aggregation.Mean, [id])[0], sdk.broadcast(id)];
  sdk.mergeReturn(merged);
  assert(merged[0].isMirrored && !id.isMirrored);
  expect("merge", merged[0].scale(100) + merged[1].scale(10) + merged[2], [316]);
  sdk.ifBegin(merged[0].less(merged[1]));
  sdk.ifElse([vector([1])]);
  expect("if", sdk.ifEnd([vector([2])])[0], [2]);
  const context = sdk.enclosingTPUContext()!;
  assert(context.name == "training" && context.replicas == 2);
  sdk.outsideBegin();
  assert(!sdk.enclosingTPUContext());
  const outside = vector([8]);
  sdk.outsideEnd([outside]);
  expect("outside", outside, [8]);
}

const flag = option<bool>("flag", 'Text with "quotes", a \\ and é\n').byDefault(true);
const mode = option<string>("mode", "").byDefault("a").choices(["a", "é"]);
const sizes = option<i32[]>("sizes", "").required([1, 2]).max(9);
const padding = option<i32[]>("padding", "").byDefaultWord("same").choices(["same"]);
const limit = option<f64>("limit", "");
const unset = option<f64>("unset", "");
const nested = sdk.recordOption("nested", "", [limit, unset]);

sdk.multiLayer("probe", "", (inputs: Tensor[]): Tensor[] => {
  assert(flag.value && mode.value == "é" && sizes.value.join() == "3,4" && !sizes.word && padding.word == "same");
  assert(nested.isSet && limit.value == 0.5 && !unset.isSet);
  assert(sdk.trainable() && sdk.computeDType() == inputs[0].dtype && sdk.hasOp("add") && !sdk.hasOp("none"));
  if (sdk.training()) {
    arithmetic();
    arrays();
    variables();
    scopes();
    sdk.addLoss(sdk.fill([], 100));
    sdk.log("traced");
    sdk.debugPrint("x", inputs[0]);
  }
  return [inputs[0], inputs[0]];
}).options([flag, mode, sizes, padding, nested]).inputs([new Input("x"), new Input("rest").optional().variadic()]).outputs(["first", "second"]);

// The rest do what stock components do, in other ways.

const tanhGradient = new Kernel("tanh_gradient", (run: KernelRun): void => {
  const y = run.results[0].read<f32>(), gradient = run.resultGradients[0].read<f32>();
  for (let i = 0; i < y.length; i++) gradient[i] *= Float32Array.wrap(run.attributes)[0] - y[i] * y[i];
  run.outputs[0].write(gradient);
});
const tanh = new Kernel("tanh", (run: KernelRun): void => {
  const values = run.inputs[0].read<f32>();
  for (let i = 0; i < values.length; i++) values[i] = Mathf.tanh(values[i]);
  run.outputs[0].write(values);
}, tanhGradient);

sdk.layer("kernel_tanh", "", (x: Tensor): Tensor => tanh.apply([x], [KernelOutput.like(x)], new Float32Array(1).fill(1))[0]);

sdk.layer("custom_tanh", "", (x: Tensor): Tensor => {
  const y = sdk.callComponent("tanh", "inner", [x.stopGradient()], new Attrs())[0];
  const gradient = new sdk.CustomGradient([x], [y]);
  return gradient.end([gradient.upstream[0] * (scalar(1) - y.square())])[0];
}).surrogateGradient().perReplicaStatistics();

sdk.unsupervisedLoss("energy", "", (predictions: Tensor): Tensor => predictions.square().sum([-1]));
sdk.unsupervisedMetric("mean_sum", "", (predictions: Tensor): Tensor[] => [predictions.sum(), sdk.localRows()]);

sdk.tallyMetric("peak", "", (predictions: Tensor, labels: Tensor, mask: Tensor): sdk.Tally => {
  sdk.nameClass(sdk.positiveClass() + sdk.labelKind().length + sdk.activation().length);
  return { totals: [sdk.where(mask, labels, scalar(0)).cast(DType.Int32).sum([0])], rows: [predictions, mask] };
}, (tally: sdk.Tally): Tensor => sdk.where(tally.rows[1], tally.rows[0], scalar(0)).max() / tally.totals[0].max()).better("lower");

sdk.unsupervisedTallyMetric("largest", "", (predictions: Tensor): sdk.Tally => {
  return { rows: [predictions] };
}, (tally: sdk.Tally): Tensor => tally.rows[0].max());

sdk.metric("mean_label", "", (_predictions: Tensor, labels: Tensor): Tensor[] => [labels.sum(), sdk.localRows()])
  .inputs([new Input("predictions"), new Input("labels", "int")]);

// The evaluation weights are the trained ones plus 1.
sdk.optimizer("shadow_sgd", "", (v: Variable, grad: Tensor, rate: Tensor): void => {
  v.slot("shadow").assign(v.assignSub(grad * rate).shift(1));
}).sparse((v: Variable, grad: Sparse, rate: Tensor): void => {
  v.slot("shadow").assign(v.scatterSub(grad.indices, grad.values * rate).shift(1));
}).evaluationWeights((v: Variable): Tensor | null => v.slot("shadow").read()).lazySparse();

sdk.jointOptimizer("joint_sgd", "", (targets: Target[]): void => {
  assert(sdk.step().dtype == DType.Int64);
  for (let i = 0; i < targets.length; i++) {
    const target = targets[i];
    target.useOptions();
    if (!target.name.includes("/") || target.collections.includes("state")) sdk.fail(target.name);
    target.variable.assignSub((target.grad * target.rate).scale(limit.value));
  }
}).options([nested]);

/** Leaves a value in a variable, where the test can read it. */
function keep(name: string, value: Tensor): void {
  sdk.createVariable(name, { shape: value.shape, untrainable: true }).assign(value);
}

sdk.layer("wrappers", "", (x: Tensor): Tensor => {
  const m = sdk.fromValues([2, 2], [0, 1, 2, 3]);
  const v = sdk.fromValues([2], [1.5, -2]);
  const image = m.reshape([1, 2, 2, 1]);
  keep("floats", v);
  keep("float", v.padWith([1, 0], { value: 7 }));
  keep("int", m.gatherWith(sdk.iota(1), { axis: 1 }));
  keep("bool", m.matmulWith(m, { transposeA: true }));
  keep("dtype", sdk.iotaWith(2, { dtype: DType.Float32 }).scale(0.5));
  keep("default_dtype", sdk.iota(2).oneHotWith(2, {}).scale(0.5));
  keep("string", image.avgPool2dWith([2], { strides: [1], padding: "same" }));
  keep("defaults", image.conv2dWith(m.reshape([2, 2, 1, 1]), {}));
  keep("groups", m.reshape([1, 1, 2, 2]).conv2dWith(v.reshape([1, 1, 1, 2]), { groups: 2 }));
  const normalized = m.batchNormWith(v, v, 1, { epsilon: 0 });
  keep("zero", normalized[0]);
  keep("mean", normalized[1]);
  keep("variance", normalized[2]);
  keep("kept", m - m.max([1], true));
  return x;
});
