//! A linear recurrence over time, with a learned decay for each channel:
//!
//!     h[t] = a h[t-1] + (1 - a) x[t],  a = sigmoid(decay),  h[-1] = 0
//!
//! The loop is a scan, so the graph does not grow with the sequence, and the host differentiates it.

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
        const a = decay.sigmoid();
        // A long sum would drift in 16 bits. sigmoid(-decay) is 1 - a, without the cancellation.
        const u = x.cast(.float32).mul(decay.neg().sigmoid());

        // A scan runs along axis 0, so time goes first.
        const zeros = th.fill(.float32, 0, &.{ x.dim(0), x.dim(2) });
        const loop: th.Scan = .begin(&.{zeros}, &.{u.transpose(&.{ 1, 0, 2 })}, .{});
        const h = loop.carries[0].mul(a).add(loop.slices[0]);
        const states = loop.end(&.{h}, &.{h}).outputs[0];
        return states.transpose(&.{ 1, 0, 2 }).cast(x.dtype());
    }
};
