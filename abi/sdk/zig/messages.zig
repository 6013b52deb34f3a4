const std = @import("std");
const raw = @import("raw.zig");
const allocator = @import("memory.zig").allocator;

/// Stops the plugin with a message that should name the cause and the way out.
pub fn fail(comptime format: []const u8, args: anytype) noreturn {
    raw.fail(std.fmt.allocPrint(allocator, format, args) catch format);
    @trap();
}

/// Writes a line to the host's log, while tracing. `debugPrint` shows values at run time.
pub fn log(comptime format: []const u8, args: anytype) void {
    raw.log(std.fmt.allocPrint(allocator, format, args) catch format);
}

/// The result of a plugin's function, which may or may not be able to fail.
pub fn unwrap(result: anytype) Payload(@TypeOf(result)) {
    if (@typeInfo(@TypeOf(result)) != .error_union) return result;
    return result catch |err| fail("it returned error.{s}", .{@errorName(err)});
}

fn Payload(comptime T: type) type {
    return switch (@typeInfo(T)) {
        .error_union => |error_union| error_union.payload,
        else => T,
    };
}
