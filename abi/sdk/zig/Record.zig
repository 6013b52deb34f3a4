//! A map of lists that lives on the host, which is how named values cross the ABI.

const std = @import("std");
const memory = @import("memory.zig");
const raw = @import("raw.zig");
const fail = @import("messages.zig").fail;
const Tensor = @import("tensor.zig").Tensor;
const Variable = @import("variable.zig").Variable;
const Record = @This();

handle: raw.Handle,

/// A record with the fields of a struct.
pub fn init(fields: anytype) Record {
    const record: Record = .{ .handle = raw.newRecord() };
    inline for (std.meta.fields(@TypeOf(fields))) |field| record.put(field.name, @field(fields, field.name));
    return record;
}

/// Appends a value, or each of a list's, to a field. null appends nothing.
pub fn put(record: Record, key: []const u8, value: anytype) void {
    const T = @TypeOf(value);
    if (T == Tensor or T == Variable or T == Record) return raw.putHandle(record.handle, key, value.handle);
    if (comptime isString(T)) return raw.putString(record.handle, key, value);
    switch (@typeInfo(T)) {
        .null => {},
        .optional => if (value) |present| record.put(key, present),
        .bool => raw.putInt(record.handle, key, @intFromBool(value)),
        .int, .comptime_int => raw.putInt(record.handle, key, @intCast(value)),
        .float, .comptime_float => raw.putFloat(record.handle, key, value),
        .@"enum", .enum_literal => raw.putString(record.handle, key, @tagName(value)),
        .@"union" => switch (value) {
            inline else => |active| record.put(key, active),
        },
        .@"struct" => |info| if (info.is_tuple) {
            inline for (value) |entry| record.put(key, entry);
        } else record.put(key, init(value)),
        .array => record.putList(key, &value),
        .pointer => |info| if (info.size == .slice) record.putList(key, value) else record.put(key, value.*),
        else => @compileError("a " ++ @typeName(T) ++ " cannot be passed to the host"),
    }
}

fn putList(record: Record, key: []const u8, list: anytype) void {
    switch (@typeInfo(std.meta.Elem(@TypeOf(list)))) { // An empty list of numbers is not an absent one.
        .int => raw.putInts(record.handle, key, &.{}),
        .float => raw.putFloats(record.handle, key, &.{}),
        else => {},
    }
    for (list) |entry| record.put(key, entry);
}

pub fn isString(comptime T: type) bool {
    if (@typeInfo(T) != .pointer) return false;
    const pointer = @typeInfo(T).pointer;
    if (pointer.size == .slice) return pointer.child == u8;
    return @typeInfo(pointer.child) == .array and @typeInfo(pointer.child).array.child == u8;
}

pub fn fieldType(record: Record, key: []const u8) raw.Field {
    return @enumFromInt(raw.fieldType(record.handle, key));
}

/// Reads a field as a T. Only an optional or a slice may be absent.
pub fn get(record: Record, comptime T: type, key: []const u8) T {
    switch (@typeInfo(T)) {
        .optional => |info| return if (record.fieldType(key) == .absent) null else record.get(info.child, key),
        .pointer => |info| if (info.child != u8) {
            const list = memory.alloc(info.child, @intCast(raw.count(record.handle, key)));
            for (list, 0..) |*entry, index| entry.* = record.getEntry(info.child, key, @intCast(index));
            return list;
        },
        else => {},
    }
    return record.getEntry(T, key, 0);
}

fn getEntry(record: Record, comptime T: type, key: []const u8, index: i32) T {
    switch (@typeInfo(T)) {
        .bool => return raw.getInt(record.handle, key, index) != 0,
        .int => {
            const value = raw.getInt(record.handle, key, index);
            return std.math.cast(T, value) orelse fail("{s} is {d}, which does not fit in its type, " ++ @typeName(T), .{ key, value });
        },
        .float => return @floatCast(raw.getFloat(record.handle, key, index)),
        .@"enum" => return std.meta.stringToEnum(T, record.getEntry([]const u8, key, index)).?,
        .pointer => {
            const data = memory.alloc(u8, @intCast(raw.getString(record.handle, key, index, &.{})));
            _ = raw.getString(record.handle, key, index, data);
            return data;
        },
        else => return .{ .handle = raw.getHandle(record.handle, key, index) },
    }
}
