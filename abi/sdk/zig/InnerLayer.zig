//! An option that holds another layer, which a job writes as {type: lstm, units: 8}. Its example is
//! a struct, as in `.example = .{ .type = "dense", .units = 6 }`.

const raw = @import("raw.zig");
const Record = @import("Record.zig");
const Tensor = @import("tensor.zig").Tensor;
const InnerLayer = @This();

options: Record,

/// The name of the layer's component: its type.
pub fn component(layer: InnerLayer) []const u8 {
    return layer.options.get([]const u8, "type");
}

/// The name that the job gives the layer, if any.
pub fn name(layer: InnerLayer) ?[]const u8 {
    return layer.options.get(?[]const u8, "name");
}

/// Whether the layer has a bool option of that name, which is true.
pub fn flag(layer: InnerLayer, option: []const u8) bool {
    return layer.options.fieldType(option) == .int and layer.options.get(bool, option);
}

/// Runs the layer under a name, as `callLayer` does.
pub fn call(layer: InnerLayer, scope: []const u8, inputs: []const Tensor) []const Tensor {
    const results: Record = .{ .handle = raw.callComponent(layer.component(), scope, layer.options.handle, @ptrCast(inputs)) };
    return results.get([]const Tensor, "outputs");
}
