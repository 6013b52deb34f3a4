//! The root of every plugin's build: it exports the components of plugin.zig, and routes panics and
//! logs to the host.

const std = @import("std");
const th = @import("trainhost");
const plugin = @import("plugin");

const components = if (@hasDecl(plugin, "components"))
    plugin.components
else
    @compileError("plugin.zig must list its components, as in: pub const components = .{MyLayer};");

pub const panic = std.debug.FullPanic(reportPanic);
pub const std_options: std.Options = .{ .logFn = writeLog };

fn reportPanic(message: []const u8, _: ?usize) noreturn {
    th.fail("panic: {s}", .{message});
}

fn writeLog(comptime level: std.log.Level, comptime _: @Type(.enum_literal), comptime format: []const u8, args: anytype) void {
    th.log(level.asText() ++ ": " ++ format, args);
}

export fn trainhost_describe() void {
    th.describe(components);
}

export fn trainhost_call(record: th.raw.Handle) void {
    th.dispatch(components, record);
}
