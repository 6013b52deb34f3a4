//! An architecture is a whole pretrained model, named after the model_type of its config.json. Its options are the
//! keys of that file which it reads, and its variables have the names and layouts of the checkpoint's tensors.

const std = @import("std");
const call = @import("call.zig");
const raw = @import("raw.zig");
const fail = @import("messages.zig").fail;
const unwrap = @import("messages.zig").unwrap;
const Tensor = @import("tensor.zig").Tensor;

/// The collection for the variables of a classifier's head, which a checkpoint may lack.
pub const head_collection = "head";

/// What an architecture is asked to do.
pub const Task = enum {
    /// Logits [batch, time, vocabulary] for the token after each one. A position must not see later ones.
    causal_lm,
    /// Logits [batch, classes]. The host sets the option num_labels, which the architecture must have.
    classification,
};

/// The name of transformers' class, such as GPT2LMHeadModel, for each task that an architecture has.
pub const ClassNames = struct {
    causal_lm: ?[]const u8 = null,
    classification: ?[]const u8 = null,

    /// Leaves out the tasks that it lacks.
    pub fn jsonStringify(self: ClassNames, json: anytype) !void {
        try json.beginObject();
        inline for (std.meta.fields(ClassNames)) |field| {
            if (@field(self, field.name)) |class| {
                try json.objectField(field.name);
                try json.write(class);
            }
        }
        try json.endObject();
    }
};

/// A batch of texts. The batch may be empty.
pub const Tokens = struct {
    /// int32 [batch, time], padded on the right with 0.
    ids: Tensor,
    /// bool [batch, time], and false at padding.
    mask: Tensor,
    /// int32 [time]. It counts up from 0, or in generation from the number of cached tokens.
    positions: Tensor,
    /// int32 [batch, time]: transformers' token_type_ids. It is 0 unless the rows are pairs of texts.
    types: Tensor,
};

/// Returns x, whose axis runs over the tokens' positions. In generation it stores x at those positions, and returns
/// all that the cache of that name has room for, from position 0 on. The caller masks what lies past each position.
pub fn cache(x: Tensor, name: []const u8, axis: i32) Tensor {
    return .{ .handle = raw.cache(name, x.handle, axis) };
}

pub fn tasksOf(comptime class_names: ClassNames) []const Task {
    var tasks: []const Task = &.{};
    for (std.enums.values(Task)) |task| {
        if (@field(class_names, @tagName(task)) != null) tasks = tasks ++ .{task};
    }
    return tasks;
}

pub fn run(architecture: anytype) void {
    const name = call.record.get([]const u8, "task");
    const task = std.meta.stringToEnum(Task, name) orelse fail("this SDK does not know the task \"{s}\"", .{name});
    const tokens: Tokens = .{
        .ids = call.record.get(Tensor, "ids"),
        .mask = call.record.get(Tensor, "mask"),
        .positions = call.record.get(Tensor, "positions"),
        .types = call.record.get(Tensor, "token_types"),
    };
    call.record.put("outputs", unwrap(architecture.forwardTokens(task, tokens)));
}
