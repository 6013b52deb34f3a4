//! One stretch at the end of the memory, which grows and is reused by every call. Unlike an arena
//! over `std.heap.wasm_allocator` it does not round sizes up, so kernels can fill the host's limit.

const std = @import("std");
const Allocator = std.mem.Allocator;

/// Its memory lasts until the function that the host called returns, and need not be freed.
/// It never fails: the host stops a plugin that passes its limit on memory.
pub const allocator: Allocator = .{ .ptr = undefined, .vtable = &.{
    .alloc = allocate,
    .resize = Allocator.noResize,
    .remap = Allocator.noRemap,
    .free = Allocator.noFree,
} };

const page = std.wasm.page_size;

// These are 64 bits wide so that no sum of sizes can wrap around.
var start: u64 = 0;
var next: u64 = 0;
var end: u64 = 0;

pub fn reset() void {
    next = start;
}

pub fn alloc(comptime T: type, count: usize) []T {
    return allocator.alloc(T, count) catch @panic("an array is too large for a 32-bit memory");
}

fn allocate(_: *anyopaque, len: usize, alignment: std.mem.Alignment, _: usize) ?[*]u8 {
    const boundary: u64 = @max(alignment.toByteUnits(), 16);
    if (next + boundary + len > end) makeRoom(boundary + len);
    const block = std.mem.alignForward(u64, next, boundary);
    next = block + len;
    return @ptrFromInt(@as(usize, @intCast(block)));
}

fn makeRoom(bytes: u64) void {
    const top = @as(u64, @wasmMemorySize(0)) * page;
    if (top != end) { // The pages up to top belong to someone else.
        start = top;
        next = top;
        end = top;
    }
    const pages = (next + bytes - end) / page + 1;
    // After a trap, the host explains its limit on memory and how to raise it.
    if (@wasmMemoryGrow(0, @intCast(pages)) < 0) @trap();
    end += pages * page;
}
