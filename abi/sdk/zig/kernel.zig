//! Kernels: a module's own numeric code, for what the host's ops cannot express.

const std = @import("std");
const call = @import("call.zig");
const memory = @import("memory.zig");
const raw = @import("raw.zig");
const fail = @import("messages.zig").fail;
const unwrap = @import("messages.zig").unwrap;
const Record = @import("Record.zig");
const Tensor = @import("tensor.zig").Tensor;

/// The argument of a `pub fn` in a component's `pub const kernels = struct`. That runs in the sandbox
/// at every step, on each replica. It must work in a fresh instance, so it can rely on nothing else.
pub const Kernel = struct {
    inputs: []const Buffer,
    /// They start as zeros. A gradient kernel has one for each input.
    outputs: []const Buffer,
    /// In a gradient kernel, the forward kernel's outputs and their gradients.
    results: []const Buffer,
    result_gradients: []const Buffer,
    attributes: []const u8,

    pub const Spec = struct {
        outputs: []const Tensor.Type,
        /// These reach the kernel, and its gradient, unchanged. See `std.mem.asBytes` and `bytesToValue`.
        attributes: []const u8 = "",
        /// The name of the kernel that computes the inputs' gradients, if there is one.
        gradient: ?[]const u8 = null,
    };
};

/// An array with real values, which stay on the host until they are read.
/// Its elements are f32, f16, i32, i64 or bool, or u16 for the bits of a bfloat16.
pub const Buffer = struct {
    handle: raw.Handle,

    pub fn dtype(buffer: Buffer) raw.DType {
        return @enumFromInt(raw.dtype(buffer.handle));
    }

    pub fn rank(buffer: Buffer) usize {
        return @intCast(raw.rank(buffer.handle));
    }

    /// The length of an axis. A negative axis counts from the end.
    pub fn dim(buffer: Buffer, axis: i32) usize {
        return @intCast(raw.dim(buffer.handle, axis));
    }

    /// The number of elements.
    pub fn size(buffer: Buffer) usize {
        return @intCast(Tensor.size(.{ .handle = buffer.handle }));
    }

    /// A copy of the elements, in row-major order, which the kernel may change.
    pub fn read(buffer: Buffer, comptime T: type) []T {
        buffer.expect(T);
        const elements = memory.alloc(T, buffer.size());
        raw.readBuffer(buffer.handle, std.mem.sliceAsBytes(elements));
        return elements;
    }

    /// Sets all of an output's elements.
    pub fn write(buffer: Buffer, comptime T: type, elements: []const T) void {
        buffer.expect(T);
        raw.writeBuffer(buffer.handle, std.mem.sliceAsBytes(elements));
    }

    fn expect(buffer: Buffer, comptime T: type) void {
        const expected: raw.DType = switch (T) {
            f32 => .float32,
            f16 => .float16,
            u16 => .bfloat16,
            i32 => .int32,
            i64 => .int64,
            bool => .bool,
            else => @compileError("a buffer's elements are f32, f16, u16, i32, i64 or bool, not " ++ @typeName(T)),
        };
        if (buffer.dtype() != expected) {
            fail("the buffer holds {t}, not {t}; cast the kernel's inputs, and check its outputs' types", .{ buffer.dtype(), expected });
        }
    }
};

/// Applies one of the component's kernels as an op, and returns its outputs.
pub fn apply(name: []const u8, inputs: []const Tensor, spec: Kernel.Spec) []const Tensor {
    const record = Record.init(.{ .attributes = spec.attributes, .gradient = spec.gradient });
    for (spec.outputs) |output| record.put("outputs", .{ .dtype = @intFromEnum(output.dtype), .shape = output.shape });
    const first: Tensor = .{ .handle = raw.kernel(name, @ptrCast(inputs), record.handle) };
    const outputs = memory.alloc(Tensor, spec.outputs.len);
    for (outputs, 0..) |*output, index| output.* = first.result(index);
    return outputs;
}

pub fn run(comptime Component: type) void {
    const name = call.record.get([]const u8, "kernel");
    const kernels = if (@hasDecl(Component, "kernels")) Component.kernels else struct {};
    inline for (comptime std.meta.declarations(kernels)) |declaration| {
        if (std.mem.eql(u8, name, declaration.name)) {
            var kernel: Kernel = undefined;
            inline for (std.meta.fields(Kernel)) |field| @field(kernel, field.name) = call.record.get(field.type, field.name);
            return unwrap(@field(kernels, declaration.name)(kernel));
        }
    }
    fail("the component has no kernel \"{s}\"; add it as a `pub fn` in its `pub const kernels = struct`", .{name});
}
