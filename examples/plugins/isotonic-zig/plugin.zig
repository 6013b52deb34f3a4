//! Isotonic regression: the nearest row whose values never fall, as for quantiles that must not cross.
//!
//! Neighbours that are out of order join a pool, and each value becomes its pool's mean. The pools
//! are a stack whose depth depends on the values, which suits a kernel better than ops.

const th = @import("trainhost");

pub const components = .{Isotonic};

const Isotonic = struct {
    pub const info: th.Info = .{ .name = "isotonic", .doc = "The nearest values that never fall along the last axis." };

    pub fn forward(_: Isotonic, x: th.Tensor) th.Tensor {
        if (x.rank() < 2) th.fail("the input has the shape {any}; it needs an axis after the batch", .{x.shape()});
        const values = x.cast(.float32);
        const y = th.applyKernel("fit", &.{values}, .{ .outputs = &.{values.typeOf()}, .gradient = "fitGradient" })[0];
        return y.cast(x.dtype());
    }

    pub const kernels = struct {
        pub fn fit(k: th.Kernel) !void {
            k.outputs[0].write(f32, try averageOverPools(k.inputs[0], k.inputs[0].read(f32)));
        }

        /// Averaging is its own transpose, so the gradient is averaged over the same pools.
        pub fn fitGradient(k: th.Kernel) !void {
            k.outputs[0].write(f32, try averageOverPools(k.inputs[0], k.result_gradients[0].read(f32)));
        }
    };
};

/// Replaces values, which have the shape of x, by their means over the pools of x.
fn averageOverPools(x: th.Buffer, values: []f32) ![]f32 {
    const width = x.dim(-1);
    const rows = x.read(f32);
    const stack = try th.allocator.alloc(Pool, width);
    var start: usize = 0;
    while (start < rows.len) {
        for (findPools(rows[start..][0..width], stack)) |pool| {
            const members = values[start..][0..pool.size];
            var sum: f64 = 0;
            for (members) |value| sum += value;
            @memset(members, @floatCast(Pool.mean(.{ .sum = sum, .size = pool.size })));
            start += pool.size;
        }
    }
    return values;
}

const Pool = struct {
    sum: f64,
    size: usize,

    fn mean(pool: Pool) f64 {
        return pool.sum / @as(f64, @floatFromInt(pool.size));
    }
};

/// Pools adjacent violators, from left to right.
fn findPools(row: []const f32, stack: []Pool) []const Pool {
    var depth: usize = 0;
    for (row) |value| {
        var pool: Pool = .{ .sum = value, .size = 1 };
        while (depth > 0 and stack[depth - 1].mean() > pool.mean()) {
            depth -= 1;
            pool = .{ .sum = pool.sum + stack[depth].sum, .size = pool.size + stack[depth].size };
        }
        stack[depth] = pool;
        depth += 1;
    }
    return stack[0..depth];
}
