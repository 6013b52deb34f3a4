//! The Zig SDK for trainhost plugins.
//!
//! A plugin's `plugin.zig` lists its components. Each is a struct: its fields are its options, and
//! its methods state its mathematics on `Tensor` handles. The host calls them once per input shape
//! and replays the recorded graph natively, so they never loop over numbers.
//!
//!     const th = @import("trainhost");
//!
//!     pub const components = .{Scale};
//!
//!     const Scale = struct {
//!         factor: f64 = 2,
//!
//!         pub const info: th.Info = .{ .name = "scale", .doc = "Multiplies by a constant." };
//!         pub const options = .{ .factor = .{ .above = 0, .doc = "What to multiply by." } };
//!
//!         pub fn forward(self: Scale, x: th.Tensor) th.Tensor {
//!             return x.mul(self.factor);
//!         }
//!     };
//!
//! A component has exactly one of these public methods, which decides its kind:
//!
//!     forward(self, x: Tensor) Tensor                              a layer
//!     forwardMany(self, inputs: []const Tensor) []const Tensor     with several inputs or outputs
//!     loss(self, predictions: Tensor, labels: Tensor) Tensor       a loss for each row
//!     measure(self, predictions: Tensor, labels: Tensor) Measurement
//!     tally(self, predictions: Tensor, labels: Tensor, mask: Tensor) Tally
//!     update(self, v: Variable, grad: Tensor, rate: Tensor) void   an optimizer
//!     updateAll(self, targets: []const Target(Self)) void          that needs all variables at once
//!     trainStep(self) Tensor                                       a method; see `model`
//!     forwardTokens(self, task: Task, tokens: Tokens) Tensor       an architecture, which returns logits
//!
//! A `loss`, a `measure` or a `tally` with no parameter after `predictions` takes no target.
//!
//! `tally` is for a metric that is no ratio of two sums. Its bool mask has the labels' shape, and is
//! false where a label is ignored or padding and must not count. It returns `.init(totals, rows)`,
//! and `result(self, tally: Tally) Tensor` turns those of all the data into a scalar, which is NaN
//! where the metric is undefined. Totals are then all floats, and the host computes in float64.
//!
//! `forwardMany` may also return an array. An optimizer runs in the cross-replica context, on
//! gradients that are already summed, accumulated, unscaled and clipped. It may add:
//!
//!     updateSparse(self, v: Variable, grad: Sparse, rate: Tensor) void
//!     evaluationWeight(self, v: Variable) ?Tensor                  to evaluate and save in place of v
//!
//! A method's `trainStep` returns the loss to log. A method may add `evaluationWeight` too.
//!
//! A component's kernels are the public functions of its struct `kernels`; see `Kernel`. Every one
//! of these functions may also return an error, which stops the plugin with its name.
//!
//! An option is a bool, an integer, a float, a string or an enum; a slice of numbers or strings; a
//! struct of options; an `IntsOrWord`; or an `InnerLayer`. An optional one with the default null is
//! absent unless the job sets it, and any other with no default is required. `options` may give each
//! of them a `doc`, inclusive bounds `min` and `max`, exclusive ones `above` and `below`, the value
//! that a job's `null` stands for, and an `example` for `trainhost plugin test`, which a required
//! option needs.
//!
//! Nothing here returns an error. A wrong call or a panic stops the plugin, and the host tells the
//! user why. Handles, and slices that the SDK returns, are valid until the function that the host
//! called returns; all lasting state belongs in variables. `std.log` writes to the host's log.

const architecture = @import("architecture.zig");
const call = @import("call.zig");
const gguf = @import("gguf.zig");
const component = @import("component.zig");
const kernel = @import("kernel.zig");
const loops = @import("loops.zig");
const scopes = @import("scopes.zig");
const tensor = @import("tensor.zig");
const variable = @import("variable.zig");

pub const raw = @import("raw.zig");
pub const DType = raw.DType;
pub const Aggregation = raw.Aggregation;

pub const allocator = @import("memory.zig").allocator;
pub const fail = @import("messages.zig").fail;
pub const log = @import("messages.zig").log;

pub const Info = component.Info;
pub const Input = component.Input;
pub const IntsOrWord = @import("options.zig").IntsOrWord;
pub const InnerLayer = @import("InnerLayer.zig");
pub const Measurement = component.Measurement;
pub const Tally = component.Tally;
pub const Sparse = component.Sparse;
pub const Target = component.Target;

pub const Task = architecture.Task;
pub const Tokens = architecture.Tokens;
pub const GgufFile = gguf.File;
pub const GgufTensor = gguf.Tensor;
pub const cache = architecture.cache;
pub const head_collection = architecture.head_collection;

pub const Tensor = tensor.Tensor;
/// A function for each of the host's ops. Those that take a tensor first are its methods too.
pub const ops = @import("ops.zig");
pub const op = tensor.op;
pub const hasOp = tensor.hasOp;
pub const scalar = tensor.scalar;
pub const fill = ops.fill;
pub const iota = ops.iota;
pub const randomUniform = ops.randomUniform;
pub const randomNormal = ops.randomNormal;
pub const select = ops.select;
pub const concat = ops.concat;
pub const einsum = ops.einsum;
pub const gradients = tensor.gradients;
pub const product = tensor.product;

pub const Variable = variable.Variable;
pub const Initializer = variable.Initializer;
pub const weight = variable.weight;

pub const training = call.training;
pub const trainable = call.trainable;
pub const computeDType = call.computeDType;
pub const globalStep = call.globalStep;
pub const step = call.step;
pub const labelKind = call.labelKind;
pub const activation = call.activation;
pub const positiveClass = call.positiveClass;
pub const nameClass = call.nameClass;
pub const callLayer = call.callLayer;
pub const omit = call.omit;
pub const exists = tensor.exists;
pub const addLoss = call.addLoss;
pub const summary = call.summary;
pub const imageSummary = call.imageSummary;
pub const histogramSummary = call.histogramSummary;
pub const debugPrint = call.debugPrint;

pub const masks = @import("masks.zig");
pub const model = @import("model.zig");
pub const replicas = @import("replicas.zig");
pub const ifBegin = scopes.ifBegin;
pub const ifElse = scopes.ifElse;
pub const ifEnd = scopes.ifEnd;
pub const Scan = loops.Scan;
pub const While = loops.While;
pub const CustomGradient = scopes.CustomGradient;
pub const TpuContext = scopes.TpuContext;
pub const enclosingTpuContext = scopes.enclosingTpuContext;
pub const outsideBegin = scopes.outsideBegin;
pub const outsideEnd = scopes.outsideEnd;

pub const Kernel = kernel.Kernel;
pub const Buffer = kernel.Buffer;
pub const applyKernel = kernel.apply;

/// What start.zig exports.
pub const describe = @import("describe.zig").describe;
pub const dispatch = component.dispatch;
