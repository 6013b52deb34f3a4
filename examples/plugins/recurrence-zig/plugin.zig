//! A linear recurrence over time, with a learned decay for each channel:
//!
//!     h[t] = a h[t-1] + (1 - a) x[t],  a = sigmoid(decay),  h[-1] = 0
//!
//! With ops alone the graph would grow with the sequence, so the scan is a kernel. The host
//! differentiates what is around it.

const std = @import("std");
const th = @import("trainhost");

pub const components = .{Recurrence};

const Recurrence = struct {
    pub const info: th.Info = .{
        .name = "linear_recurrence",
        .doc = "A moving average over the time axis of [batch, time, channels], with a learned decay for each channel.",
        .inputs = &.{.{ .name = "x", .shape = &.{ 3, 7 } }},
        .variables = &.{"decay"},
    };

    pub fn forward(_: Recurrence, x: th.Tensor) th.Tensor {
        if (x.rank() != 3) th.fail("the input has the shape {any}; reshape it to [batch, time, channels]", .{x.shape()});
        const decay = th.weight("decay", .{ .uniform = .{ .minval = 0, .maxval = 4 } }, &.{x.dim(-1)});
        // A long sum would drift in 16 bits. sigmoid(-decay) is 1 - a, without the cancellation.
        const u = x.cast(.float32).mul(decay.neg().sigmoid());
        const h = th.applyKernel("scan", &.{ u, decay.sigmoid() }, .{ .outputs = &.{u.typeOf()}, .gradient = "scanGradient" })[0];
        return h.cast(x.dtype());
    }

    pub const kernels = struct {
        /// h[t] = a h[t-1] + u[t], in the place of u.
        pub fn scan(k: th.Kernel) void {
            const h = k.inputs[0].read(f32);
            const a = k.inputs[1].read(f32);
            const time = k.inputs[0].dim(1);
            for (0..k.inputs[0].dim(0) * time) |row| {
                if (row % time > 0) addProduct(rowOf(h, row, a.len), a, rowOf(h, row - 1, a.len));
            }
            k.outputs[0].write(f32, h);
        }

        /// du[t] = dh[t] + a du[t+1], backwards in time and in the place of dh. da is the sum of du[t] h[t-1].
        pub fn scanGradient(k: th.Kernel) !void {
            const du = k.result_gradients[0].read(f32);
            const h = k.results[0].read(f32);
            const a = k.inputs[1].read(f32);
            const da = try th.allocator.alloc(f32, a.len);
            @memset(da, 0);
            const time = k.inputs[0].dim(1);
            var row = k.inputs[0].dim(0) * time;
            while (row > 0) {
                row -= 1;
                if (row % time == 0) continue;
                addProduct(da, rowOf(du, row, a.len), rowOf(h, row - 1, a.len));
                addProduct(rowOf(du, row - 1, a.len), a, rowOf(du, row, a.len));
            }
            k.outputs[0].write(f32, du);
            k.outputs[1].write(f32, da);
        }
    };
};

/// The channels of one time step of one sequence.
fn rowOf(values: []f32, row: usize, channels: usize) []f32 {
    return values[row * channels ..][0..channels];
}

/// sum += a b, four channels at a time and then one at a time.
fn addProduct(sum: []f32, a: []const f32, b: []const f32) void {
    const lanes = 4;
    const Vector = @Vector(lanes, f32);
    const whole = std.mem.alignBackward(usize, sum.len, lanes);
    var i: usize = 0;
    while (i < whole) : (i += lanes) {
        const product = @as(Vector, a[i..][0..lanes].*) * @as(Vector, b[i..][0..lanes].*);
        sum[i..][0..lanes].* = @as(Vector, sum[i..][0..lanes].*) + product;
    }
    for (sum[whole..], a[whole..], b[whole..]) |*s, x, y| s.* += x * y;
}
