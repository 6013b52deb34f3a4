//! What a method does its step with: it calls the model, takes gradients and applies updates, as often as it
//! likes. The host makes that right over replicas and accumulated batches, and under loss scaling. The plain step is
//!
//!     const pass = th.model.call(.{ .loss = true });
//!     th.model.minimize("", pass.loss.?, pass.variables);
//!     return pass.loss.?;

const current = @import("call.zig");
const memory = @import("memory.zig");
const raw = @import("raw.zig");
const copy = @import("tensor.zig").copy;
const Record = @import("Record.zig");
const Tensor = @import("tensor.zig").Tensor;
const Variable = @import("variable.zig").Variable;

/// This replica's rows of a column of the batch, such as "x" or "y".
pub fn column(name: []const u8) Tensor {
    return current.record.get(Record, "columns").get(Tensor, name);
}

/// Bools that are false where a column has no value, as in padding, or null if it has all.
pub fn columnMask(name: []const u8) ?Tensor {
    return current.record.get(Record, "masks").get(?Tensor, name);
}

/// A name and its tensor, as in `.{ "x", mixed }`.
pub const Named = struct { []const u8, Tensor };

/// One application of the model. By default it trains, reads the batch and the variables, and draws new random numbers.
pub const Call = struct {
    /// The layers whose results to return, as "LAYER" or "LAYER:OUTPUT". Only the layers that they need run.
    outputs: []const []const u8 = &.{},
    /// Asks for the job's loss: its weighted losses, those that layers add, and the regularizers.
    loss: bool = false,
    /// These replace columns of the batch and their masks, for the model and the losses.
    columns: []const Named = &.{},
    masks: []const Named = &.{},
    /// Layers' results, which are then not computed. "input" and "input:NAME" give an input without changing a target.
    values: []const Named = &.{},
    /// weights holds a mirrored tensor to read in place of each of variables.
    variables: []const Variable = &.{},
    weights: []const Tensor = &.{},
    /// false runs the layers as an evaluation does.
    training: bool = true,
    /// Keeps the layers from moving their state, such as batch norm's statistics.
    discard_writes: bool = false,
    /// Repeats the random numbers of an earlier call.
    random_as: ?Result = null,
};

pub const Result = struct {
    /// In the order of the call's. Floats are float32.
    outputs: []const Tensor,
    /// A mirrored scalar over all rows of the step, if the call asked for it.
    loss: ?Tensor,
    /// The trainable variables of the layers that ran.
    variables: []const Variable,
    /// Which random numbers the call drew.
    stream: i64,
};

/// Applies the model, or a part of it, to the batch.
pub fn call(spec: Call) Result {
    const record = Record.init(.{
        .outputs = spec.outputs,
        .loss = spec.loss,
        .columns = recordOf(spec.columns),
        .masks = recordOf(spec.masks),
        .values = recordOf(spec.values),
        .variables = spec.variables,
        .weights = spec.weights,
        .training = spec.training,
        .discard_writes = spec.discard_writes,
    });
    if (spec.random_as) |earlier| record.put("stream", earlier.stream);
    const result: Record = .{ .handle = raw.callModel(record.handle) };
    return .{
        .outputs = result.get([]const Tensor, "outputs"),
        .loss = result.get(?Tensor, "loss"),
        .variables = result.get([]const Variable, "variables"),
        .stream = result.get(i64, "stream"),
    };
}

fn recordOf(tensors: []const Named) Record {
    const record: Record = .{ .handle = raw.newRecord() };
    for (tensors) |named| record.put(named[0], named[1]);
    return record;
}

/// The variables that the job trains: those that match a layer's name or a glob such as "*/kernel", or all for no pattern.
pub fn variables(patterns: []const []const u8) []const Variable {
    return findVariables(patterns).get([]const Variable, "variables");
}

/// The model's other variables, such as moving statistics and frozen weights.
pub fn state(patterns: []const []const u8) []const Variable {
    return findVariables(patterns).get([]const Variable, "state");
}

fn findVariables(patterns: []const []const u8) Record {
    return .{ .handle = raw.findVariables(Record.init(.{ .variables = patterns }).handle) };
}

/// The mean of a scalar or of values per row over all rows of the step, as a mirrored scalar with a gradient.
pub fn batchMean(value: Tensor) Tensor {
    return .{ .handle = raw.batchMean(value.handle) };
}

/// The gradient of a loss for each variable. They are those of all rows of the step, unscaled, and have
/// gradients too. A loss that is no mirrored scalar stands for its `batchMean`.
pub fn variableGradients(loss: Tensor, targets: []const Variable) []const Tensor {
    return weightGradients(loss, asTensors(targets));
}

/// `variableGradients` for the tensors that stood in for variables.
pub fn weightGradients(loss: Tensor, weights: []const Tensor) []const Tensor {
    const gradients = copy(weights);
    raw.weightGradients(loss.handle, @ptrCast(gradients));
    return gradients;
}

/// `variableGradients` for tensors of this replica's rows, such as a column or a layer's result.
pub fn inputGradients(loss: Tensor, inputs: []const Tensor) []const Tensor {
    const gradients = copy(inputs);
    raw.inputGradients(loss.handle, @ptrCast(gradients));
    return gradients;
}

/// Clips mirrored gradients and runs the job's optimizer on them. Later calls see the new weights. Each name of an
/// optimizer has its own slots and its own count of updates. A method that needs only one leaves the name empty.
pub fn applyGradients(optimizer: []const u8, targets: []const Variable, gradients: []const Tensor) void {
    raw.applyGradients(optimizer, @ptrCast(asTensors(targets)), @ptrCast(gradients));
}

/// Applies the gradients of a loss.
pub fn minimize(optimizer: []const u8, loss: Tensor, targets: []const Variable) void {
    applyGradients(optimizer, targets, variableGradients(loss, targets));
}

/// The host takes variables and tensors alike, as handles.
fn asTensors(targets: []const Variable) []const Tensor {
    const tensors = memory.alloc(Tensor, targets.len);
    for (tensors, targets) |*tensor, v| tensor.* = .{ .handle = v.handle };
    return tensors;
}
