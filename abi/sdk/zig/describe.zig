//! The JSON description that the host reads. It is worked out while compiling.

const std = @import("std");
const architecture = @import("architecture.zig");
const component = @import("component.zig");
const options = @import("options.zig");
const raw = @import("raw.zig");

pub fn describe(comptime components: anytype) void {
    raw.describe(comptime text: {
        @setEvalBranchQuota(std.math.maxInt(u32));
        var counter: std.Io.Writer.Discarding = .init(&.{});
        write(components, &counter.writer) catch unreachable;
        var buffer: [counter.count]u8 = undefined;
        var writer: std.Io.Writer = .fixed(&buffer);
        write(components, &writer) catch unreachable;
        const final = buffer;
        break :text &final;
    });
}

fn write(comptime components: anytype, writer: *std.Io.Writer) !void {
    var json: std.json.Stringify = .{ .writer = writer };
    try json.beginObject();
    try options.writeMembers(&json, .{ .abi_minor = raw.minor });
    try json.objectField("components");
    try json.beginArray();
    for (components) |Component| {
        try json.beginObject();
        try options.writeMembers(&json, component.infoOf(Component));
        try options.writeMembers(&json, .{
            .kind = component.kindOf(Component),
            .tasks = architecture.tasksOf(component.infoOf(Component).class_names),
            .tally = @hasDecl(Component, "tally"),
            .requires = if (@hasDecl(Component, "tally")) .{"tally"} else null,
            .sparse = @hasDecl(Component, "updateSparse"),
            .hooks = if (@hasDecl(Component, "evaluationWeight"))
                .{"evaluation_weights"}
            else if (@hasDecl(Component, "gguf")) .{"gguf"} else null,
        });
        try json.objectField("options");
        try options.describe(Component, null, &json);
        try json.endObject();
    }
    try json.endArray();
    try json.endObject();
}
