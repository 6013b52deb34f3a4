//! What components say about themselves, and the running of their hooks.

const std = @import("std");
const architecture = @import("architecture.zig");
const call = @import("call.zig");
const gguf = @import("gguf.zig");
const kernel = @import("kernel.zig");
const memory = @import("memory.zig");
const options = @import("options.zig");
const raw = @import("raw.zig");
const replicas = @import("replicas.zig");
const fail = @import("messages.zig").fail;
const unwrap = @import("messages.zig").unwrap;
const Record = @import("Record.zig");
const Tensor = @import("tensor.zig").Tensor;
const Variable = @import("variable.zig").Variable;

/// What a component says about itself, besides its options, in `pub const info`.
pub const Info = struct {
    name: []const u8,
    doc: []const u8 = "",
    /// The default is one float input for a layer or a component with no target, and otherwise float
    /// predictions and labels. A method lists the columns of the data that it reads, if the model and
    /// the losses may not.
    inputs: []const Input = &.{},
    /// The names of a layer's results, if it has several.
    outputs: []const []const u8 = &.{},
    /// The names of the variables that a layer may create.
    variables: ?[]const []const u8 = null,
    /// For a metric, which way early stopping should go.
    better: ?enum { higher, lower } = null,
    /// A row's result depends on the other rows of its replica.
    per_replica_statistics: bool = false,
    /// The gradient is not the derivative, on purpose.
    surrogate_gradient: bool = false,
    /// It draws random numbers in inference on purpose, as Monte Carlo dropout does.
    random_inference: bool = false,
    /// The method computes its own losses, so that a job with it needs none.
    own_loss: bool = false,
    /// For a method that needs a particular model: the YAML of the job's keys that `trainhost plugin test` trains it with.
    example_job: ?[]const u8 = null,
    /// The sparse rule skips the rows without a gradient on purpose, as in lazy Adam.
    lazy_sparse: bool = false,
    /// An optimizer's default rate.
    learning_rate: f64 = 0,
    /// An architecture has the tasks whose classes it names.
    class_names: architecture.ClassNames = .{},
    /// Its base_model_prefix in transformers, which a checkpoint may leave out of its names.
    base_prefix: ?[]const u8 = null,
    /// The option that holds its number of positions. A text may have that many tokens, less the reserved ones.
    positions_option: ?[]const u8 = null,
    reserved_positions: u32 = 0,
};

/// A tensor that a component takes.
pub const Input = struct {
    name: []const u8,
    dtype: enum { float, int, any } = .float,
    /// An example of one row, and the range of its values. null leaves the choice to the host.
    shape: ?[]const i64 = null,
    min: ?f64 = null,
    max: ?f64 = null,
    /// The last input may repeat.
    variadic: bool = false,
    /// This input and those after it may be left out.
    optional: bool = false,
};

/// Scalars whose totals over a data set the host divides.
pub const Measurement = struct { sum: Tensor, count: Tensor };

/// What a metric remembers if it is no ratio of two sums.
pub const Tally = struct {
    /// Summed over all batches and replicas, so their shapes cannot depend on the rows. Count in int32, which is exact.
    totals: []const Tensor = &.{},
    /// Joined along their first axis, which is the batch, in the order of the data.
    rows: []const Tensor = &.{},

    /// Copies the lists, so that a method can return ones that are written in place.
    pub fn init(totals: []const Tensor, rows: []const Tensor) Tally {
        return .{ .totals = copyOf(totals), .rows = copyOf(rows) };
    }

    fn copyOf(tensors: []const Tensor) []const Tensor {
        const copy = memory.alloc(Tensor, tensors.len);
        @memcpy(copy, tensors);
        return copy;
    }
};

/// A gradient of some rows. Indices are distinct, and padded with ones that `gather` reads as zeros
/// and scatters ignore. An optimizer without `updateSparse` gets such a gradient as a dense one.
pub const Sparse = struct {
    indices: Tensor,
    values: Tensor,
    /// The same gradient with zeros in the other rows. It costs nothing unless it is used.
    dense: Tensor,
};

/// A variable to train, with its reduced gradient.
pub fn Target(comptime Optimizer: type) type {
    return struct {
        variable: Variable,
        name: []const u8,
        collections: []const []const u8,
        /// The options that the job gives this variable.
        optimizer: Optimizer,
        grad: Tensor,
        rate: Tensor,
        /// Set if the gradient is sparse and the optimizer has `updateSparse`.
        sparse: ?Sparse,
    };
}

pub fn infoOf(comptime Component: type) Info {
    if (!@hasDecl(Component, "info")) @compileError(@typeName(Component) ++ " needs `pub const info: th.Info = .{ .name = ... }`");
    var info: Info = Component.info;
    if (isUnsupervised(Component) and info.inputs.len == 0) info.inputs = &.{.{ .name = "predictions" }};
    const scores = @hasDecl(Component, "loss") or @hasDecl(Component, "measure") or @hasDecl(Component, "tally");
    if (scores and isUnsupervised(Component) != (info.inputs.len == 1)) {
        @compileError(@typeName(Component) ++ " needs one of its inputs for the predictions, and one for the labels if it takes any");
    }
    if (@hasDecl(Component, "tally") and !@hasDecl(Component, "result")) {
        @compileError(@typeName(Component) ++ " has a tally, so it needs `pub fn result` too");
    }
    if (@hasDecl(Component, "forward") and @max(info.inputs.len, info.outputs.len) > 1) {
        @compileError(@typeName(Component) ++ " has several inputs or outputs, so it needs forwardMany");
    }
    return info;
}

/// Whether the component is a loss or a metric whose method takes only `self` and the predictions.
inline fn isUnsupervised(comptime Component: type) bool {
    inline for (.{ "loss", "measure", "tally" }) |name| {
        if (@hasDecl(Component, name)) return @typeInfo(@TypeOf(@field(Component, name))).@"fn".params.len == 2;
    }
    return false;
}

const Function = enum { forward, forwardMany, loss, measure, tally, update, updateAll, trainStep, forwardTokens };

fn functionOf(comptime Component: type) Function {
    var found: []const Function = &.{};
    for (std.enums.values(Function)) |function| {
        if (@hasDecl(Component, @tagName(function))) found = found ++ .{function};
    }
    if (found.len == 1) return found[0];
    @compileError(@typeName(Component) ++
        " needs exactly one `pub fn` of forward, forwardMany, loss, measure, tally, update, updateAll, trainStep and forwardTokens");
}

pub fn kindOf(comptime Component: type) enum { layer, loss, metric, optimizer, method, architecture } {
    return switch (comptime functionOf(Component)) {
        .forward, .forwardMany => .layer,
        .loss => .loss,
        .measure, .tally => .metric,
        .update, .updateAll => .optimizer,
        .trainStep => .method,
        .forwardTokens => .architecture,
    };
}

/// Runs the hook that a call record names.
pub fn dispatch(comptime components: anytype, handle: raw.Handle) void {
    @setEvalBranchQuota(std.math.maxInt(u32)); // The default allows only about a dozen components.
    memory.reset();
    call.record = .{ .handle = handle };
    const name = call.record.get([]const u8, "component");
    const hook = call.record.get([]const u8, "hook");
    inline for (components) |Component| {
        if (is(name, comptime infoOf(Component).name)) {
            if (is(hook, "kernel")) return kernel.run(Component);
            if (comptime functionOf(Component) == .tally) {
                if (is(hook, "tally")) return runTally(configured(Component, call.record));
                if (is(hook, "result")) return runResult(configured(Component, call.record));
            } else if (comptime kindOf(Component) == .method) {
                if (is(hook, "step")) return runStep(configured(Component, call.record));
            } else if (comptime kindOf(Component) == .architecture) {
                if (is(hook, "forward")) return architecture.run(configured(Component, call.record));
                if (@hasDecl(Component, "gguf") and is(hook, "gguf")) return unwrap(configured(Component, call.record).gguf(gguf.File{}));
            } else if (comptime kindOf(Component) != .optimizer) {
                if (is(hook, "forward")) return runForward(configured(Component, call.record));
            } else if (is(hook, "update")) return runUpdate(Component);
            if (@hasDecl(Component, "evaluationWeight") and is(hook, "evaluation_weights")) return runEvaluationWeights(Component);
        }
    }
    fail("component \"{s}\" has no hook \"{s}\"", .{ name, hook });
}

fn is(a: []const u8, b: []const u8) bool {
    return std.mem.eql(u8, a, b);
}

fn configured(comptime Component: type, record: Record) Component {
    return options.read(Component, record.get(Record, "options"));
}

fn runForward(component: anytype) void {
    const inputs = call.record.get([]const Tensor, "inputs");
    call.record.put("outputs", switch (comptime functionOf(@TypeOf(component))) {
        .forward => unwrap(component.forward(inputs[0])),
        .forwardMany => unwrap(component.forwardMany(inputs)),
        .loss => if (isUnsupervised(@TypeOf(component)))
            unwrap(component.loss(inputs[0]))
        else
            unwrap(component.loss(inputs[0], inputs[1])),
        .measure => outputs: {
            const measured: Measurement = if (isUnsupervised(@TypeOf(component)))
                unwrap(component.measure(inputs[0]))
            else
                unwrap(component.measure(inputs[0], inputs[1]));
            break :outputs .{ measured.sum, measured.count };
        },
        .tally, .update, .updateAll, .trainStep, .forwardTokens => comptime unreachable,
    });
}

fn runTally(metric: anytype) void {
    const inputs = call.record.get([]const Tensor, "inputs");
    const tally: Tally = if (isUnsupervised(@TypeOf(metric)))
        unwrap(metric.tally(inputs[0]))
    else
        unwrap(metric.tally(inputs[0], inputs[1], call.record.get(Tensor, "mask")));
    call.record.put("totals", tally.totals);
    call.record.put("rows", tally.rows);
}

fn runResult(metric: anytype) void {
    const tally: Tally = .{ .totals = call.record.get([]const Tensor, "totals"), .rows = call.record.get([]const Tensor, "rows") };
    call.record.put("outputs", unwrap(metric.result(tally)));
}

fn runStep(method: anytype) void {
    call.record.put("loss", unwrap(method.trainStep()));
}

fn runUpdate(comptime Optimizer: type) void {
    replicas.mergeCall(&.{});
    defer replicas.mergeReturn(&.{});
    raw.reduceGradients();
    const records = call.record.get([]const Record, "variables");
    const targets = memory.alloc(Target(Optimizer), records.len);
    for (targets, records) |*target, record| target.* = targetOf(Optimizer, record);
    if (@hasDecl(Optimizer, "updateAll")) return unwrap(configured(Optimizer, call.record).updateAll(targets));
    for (targets) |t| {
        if (@hasDecl(Optimizer, "updateSparse") and t.sparse != null) {
            unwrap(t.optimizer.updateSparse(t.variable, t.sparse.?, t.rate));
        } else {
            unwrap(t.optimizer.update(t.variable, t.grad, t.rate));
        }
    }
}

fn targetOf(comptime Optimizer: type, record: Record) Target(Optimizer) {
    const grad = record.get(Tensor, "gradient");
    return .{
        .variable = record.get(Variable, "variable"),
        .name = record.get([]const u8, "name"),
        .collections = record.get([]const []const u8, "collections"),
        .optimizer = configured(Optimizer, record),
        .grad = grad,
        .rate = record.get(Tensor, "learning_rate"),
        .sparse = if (record.get(?Tensor, "indices")) |indices|
            .{ .indices = indices, .values = record.get(Tensor, "values"), .dense = grad }
        else
            null,
    };
}

fn runEvaluationWeights(comptime Component: type) void {
    for (call.record.get([]const Record, "variables")) |record| {
        record.put("evaluation_weight", unwrap(configured(Component, record).evaluationWeight(record.get(Variable, "variable"))));
    }
}
