//! Variables, slots and their initializers.

const raw = @import("raw.zig");
const operand = @import("tensor.zig").operand;
const Record = @import("Record.zig");
const Tensor = @import("tensor.zig").Tensor;

/// A variable's starting value. Random ones depend only on the job's seed and the variable's name.
pub const Initializer = union(enum) {
    zeros,
    ones,
    glorot_uniform,
    glorot_normal,
    he_uniform,
    he_normal,
    constant: f64,
    uniform: struct { minval: f64, maxval: f64 },
    normal: struct { mean: f64 = 0, stddev: f64 },
    /// Draws again beyond two deviations.
    truncated_normal: struct { mean: f64 = 0, stddev: f64 },
    /// A matrix [-1, last axis] whose rows or columns are orthogonal and have the length gain.
    orthogonal: struct { gain: f64 = 1 },
    /// A tensor of constants, random numbers and other variables. The host evaluates it once, after
    /// train.init, so a slot can start as a copy of its weight.
    from: Tensor,

    fn addTo(initializer: Initializer, spec: Record) void {
        switch (initializer) {
            .from => |value| return spec.put("initial_value", value),
            .constant => |value| spec.put("initializer_options", .{ .value = value }),
            inline .uniform, .normal, .truncated_normal, .orthogonal => |numbers| spec.put("initializer_options", numbers),
            else => {},
        }
        spec.put("initializer", @as([]const u8, @tagName(initializer)));
    }
};

/// State that the host keeps between steps.
///
/// Writes take a tensor or a number, convert it to the variable's dtype, take effect in program
/// order, and carry no gradient. A write to a mirrored variable in the replica context is first
/// aggregated the variable's way. `read` after a write gives the new value.
pub const Variable = struct {
    handle: raw.Handle,

    pub const Spec = struct {
        shape: []const i64 = &.{},
        dtype: raw.DType = .float32,
        initializer: Initializer = .zeros,
        /// The coefficients of a regularizer.
        l1: f64 = 0,
        l2: f64 = 0,
        /// By default the optimizer trains a layer's mirrored float variables.
        trainable: ?bool = null,
        collections: []const []const u8 = &.{},
        /// `replica_local` gives each replica its own copy, which it writes with no communication.
        synchronization: enum { mirrored, replica_local } = .mirrored,
        aggregation: raw.Aggregation = .none,
        /// A variable whose placement this one follows.
        colocate_with: ?Variable = null,
        /// Whether the layer's partitions may split it.
        partitionable: bool = true,
    };

    /// The component's variable of that name, which is created if it is new.
    pub fn create(name: []const u8, spec: Spec) Variable {
        const record = Record.init(.{
            .shape = spec.shape,
            .dtype = @intFromEnum(spec.dtype),
            .l1 = spec.l1,
            .l2 = spec.l2,
            .trainable = spec.trainable,
            .collections = spec.collections,
            .synchronization = spec.synchronization,
            .aggregation = @intFromEnum(spec.aggregation),
            .colocate_with = spec.colocate_with,
            .partitionable = spec.partitionable,
        });
        spec.initializer.addTo(record);
        return .{ .handle = raw.createVariable(name, record.handle) };
    }

    /// An optimizer's state for v, with v's shape and placement, which is created if it is new.
    pub fn slot(v: Variable, name: []const u8, initializer: Initializer) Variable {
        return v.slotShaped(name, initializer, v.shape());
    }

    /// `slot` with another shape.
    pub fn slotShaped(v: Variable, name: []const u8, initializer: Initializer, dims: []const i64) Variable {
        const record = Record.init(.{ .shape = dims });
        initializer.addTo(record);
        return .{ .handle = raw.createSlot(v.handle, name, record.handle) };
    }

    /// The length of each axis, in a new slice.
    pub fn shape(v: Variable) []i64 {
        return Tensor.shape(.{ .handle = v.handle });
    }

    pub fn dtype(v: Variable) raw.DType {
        return Tensor.dtype(.{ .handle = v.handle });
    }

    /// A snapshot of the value, in the variable's own dtype.
    pub fn read(v: Variable) Tensor {
        return .{ .handle = raw.readVariable(v.handle) };
    }

    /// Sets v to value, which has its shape or is a scalar.
    pub fn assign(v: Variable, value: anytype) void {
        _ = raw.assign(v.handle, operand(value).handle, 0);
    }

    pub fn assignAdd(v: Variable, value: anytype) void {
        _ = raw.assignAdd(v.handle, operand(value).handle, 0);
    }

    pub fn assignSub(v: Variable, value: anytype) void {
        _ = raw.assignSub(v.handle, operand(value).handle, 0);
    }

    /// Takes v a fraction rate of the way to target: a step of an exponential moving average.
    pub fn moveToward(v: Variable, target: Tensor, rate: anytype) void {
        v.assignSub(v.read().sub(target).mul(rate));
    }

    // These write the rows at indices, and apply repeated indices in order: v.scatterAdd(indices, rows).
    pub const scatterUpdate = scatter(raw.scatterUpdate);
    pub const scatterAdd = scatter(raw.scatterAdd);
    pub const scatterSub = scatter(raw.scatterSub);
    pub const scatterMul = scatter(raw.scatterMul);
    pub const scatterDiv = scatter(raw.scatterDiv);
    pub const scatterMin = scatter(raw.scatterMin);
    pub const scatterMax = scatter(raw.scatterMax);
};

fn scatter(comptime write: @TypeOf(raw.scatterUpdate)) fn (Variable, Tensor, anytype) void {
    return struct {
        fn apply(v: Variable, indices: Tensor, rows: anytype) void {
            _ = write(v.handle, indices.handle, operand(rows).handle, 0);
        }
    }.apply;
}

/// The value of a trainable float32 variable, which is created if it is new.
pub fn weight(name: []const u8, initializer: Initializer, shape: []const i64) Tensor {
    return Variable.create(name, .{ .shape = shape, .initializer = initializer }).read();
}
