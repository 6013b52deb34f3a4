//! An architecture with `gguf(self, file: GgufFile) void` can have its language models exported for llama.cpp.
//! That function fails for a setting that llama.cpp cannot express.

const call = @import("call.zig");

/// A tensor of the file. Every variable must be in at least one.
pub const Tensor = struct {
    /// llama.cpp's name, and the checkpoint's.
    name: []const u8,
    variable: []const u8 = "",
    /// Swaps the axes of a matrix.
    transpose: bool = false,
    /// Then picks entries of the first axis: row i of the tensor is row rows[i].
    rows: ?[]const i64 = null,
    /// In place of a variable, makes it a vector of constants.
    values: ?[]const f64 = null,
};

/// Gathers a file's metadata and tensors. The host adds the tokenizer, and chooses the dtypes.
pub const File = struct {
    /// Adds metadata, of which general.architecture is required. A value is a string, a bool, an integer (uint32) or a float (float32).
    pub fn set(_: File, key: []const u8, value: anytype) void {
        call.record.put("metadata", .{ .key = key, .value = value, .is_bool = @TypeOf(value) == bool });
    }

    /// Adds a tensor.
    pub fn add(_: File, tensor: Tensor) void {
        call.record.put("tensors", tensor);
    }
};
