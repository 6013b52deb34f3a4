//! A component's fields as options: their description, and their values.

const std = @import("std");
const InnerLayer = @import("InnerLayer.zig");
const Record = @import("Record.zig");

/// An option that is either integers or one of the words of an enum.
pub fn IntsOrWord(comptime Word: type) type {
    return union(enum) {
        ints: []const i64,
        word: Word,

        pub fn jsonStringify(self: @This(), json: *std.json.Stringify) !void {
            switch (self) {
                inline else => |active| try json.write(active),
            }
        }
    };
}

/// A struct of options with the values in a record.
pub fn read(comptime Options: type, record: Record) Options {
    var values: Options = undefined;
    inline for (std.meta.fields(Options)) |field| {
        @field(values, field.name) = if (record.fieldType(field.name) != .absent)
            readOne(Present(field.type), record, field.name)
        else
            comptime field.defaultValue() orelse absent(field.type);
    }
    return values;
}

/// The host makes sure of required options, but an empty list of strings leaves no field.
fn absent(comptime T: type) T {
    return switch (@typeInfo(T)) {
        .optional => null,
        .pointer => &.{},
        else => undefined,
    };
}

fn readOne(comptime T: type, record: Record, name: []const u8) T {
    if (T == InnerLayer) return .{ .options = record.get(Record, name) };
    return switch (@typeInfo(T)) {
        .@"struct" => read(T, record.get(Record, name)),
        .@"union" => if (record.fieldType(name) == .string)
            .{ .word = record.get(@FieldType(T, "word"), name) }
        else
            .{ .ints = record.get([]const i64, name) },
        else => record.get(T, name),
    };
}

fn Present(comptime T: type) type {
    return if (@typeInfo(T) == .optional) @typeInfo(T).optional.child else T;
}

/// Writes the list of a struct's options. defaults, if given, replaces those of its fields.
pub fn describe(comptime Options: type, comptime defaults: ?Options, json: *std.json.Stringify) !void {
    const details = if (@hasDecl(Options, "options")) Options.options else .{};
    for (std.meta.fieldNames(@TypeOf(details))) |name| {
        if (!@hasField(Options, name)) @compileError(@typeName(Options) ++ ".options describes " ++ name ++ ", which is not one of its fields");
    }
    try json.beginArray();
    for (std.meta.fields(Options)) |field| {
        const default = if (defaults) |given| @as(?field.type, @field(given, field.name)) else field.defaultValue();
        try describeOne(field, default, if (@hasField(@TypeOf(details), field.name)) @field(details, field.name) else .{}, json);
    }
    try json.endArray();
}

const Detail = enum { doc, min, max, above, below, null, example };

fn describeOne(comptime field: std.builtin.Type.StructField, comptime default: ?field.type, comptime details: anytype, json: *std.json.Stringify) !void {
    const T = Present(field.type);
    const value: ?T = default orelse null;
    const required = default == null and T == field.type;
    if (required and !@hasField(@TypeOf(details), "example")) {
        @compileError("option " ++ field.name ++ " has no default, so give it one, or an .example in `pub const options`");
    }
    try json.beginObject();
    try writeMembers(json, .{ .name = field.name, .type = typeName(T), .required = required, .choices = choices(T) });
    for (std.meta.fieldNames(@TypeOf(details))) |key| {
        if (!@hasField(Detail, key)) {
            @compileError("option " ++ field.name ++ " has ." ++ key ++ "; use .doc, .min, .max, .above, .below, .null or .example");
        }
    }
    try writeMembers(json, details);
    if (@typeInfo(T) == .@"struct" and T != InnerLayer) {
        try json.objectField("fields");
        try describe(T, value, json);
    } else if (value) |present| {
        try writeMembers(json, .{ .default = present });
    }
    try json.endObject();
}

/// Writes the fields of a struct into the open object.
pub fn writeMembers(json: *std.json.Stringify, members: anytype) !void {
    for (std.meta.fieldNames(@TypeOf(members))) |name| {
        try json.objectField(name);
        try json.write(@field(members, name));
    }
}

fn typeName(comptime T: type) []const u8 {
    if (T == []const u8) return "string";
    if (T == InnerLayer) return "layer";
    switch (@typeInfo(T)) {
        .bool, .int, .float => return @tagName(@typeInfo(T)),
        .@"enum" => return "string",
        .@"struct" => return "record",
        .@"union" => if (@hasField(T, "word")) return "ints",
        .pointer => |list| if (list.size == .slice) switch (@typeInfo(list.child)) {
            .int, .float => return typeName(list.child) ++ "s",
            else => if (list.child == []const u8) return "strings",
        },
        else => {},
    }
    @compileError("an option cannot be a " ++ @typeName(T) ++ "; use a bool, number, string or enum, a slice of numbers or strings, or a struct");
}

fn choices(comptime T: type) []const [:0]const u8 {
    return switch (@typeInfo(T)) {
        .@"enum" => std.meta.fieldNames(T),
        .@"union" => choices(@FieldType(T, "word")),
        else => &.{},
    };
}
