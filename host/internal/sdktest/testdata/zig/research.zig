//! The twin of ../go/research.go.

const th = @import("trainhost");
const Tensor = th.Tensor;

pub const components = .{ Loops, Algebra, Padding, Plots, Outer, Tour };

fn keep(name: []const u8, value: Tensor) void {
    th.Variable.create(name, .{ .shape = value.shape(), .trainable = false }).assign(value);
}

fn vector(values: []const f64) Tensor {
    return th.ops.fromValues(.float32, values, &.{values.len});
}

fn number(value: f64) Tensor {
    return th.fill(.float32, value, &.{});
}

fn truth(holds: bool) f64 {
    return if (holds) 1 else 0;
}

const Loops = struct {
    pub const info: th.Info = .{ .name = "loops", .random_inference = true };

    pub fn forward(_: Loops, x: Tensor) Tensor {
        const xs = vector(&.{ 1, 2, 4 });
        var loop: th.Scan = .begin(&.{ number(0), number(1) }, &.{xs}, .{});
        var total = loop.carries[0].add(loop.slices[0]);
        const results = loop.end(&.{ total, loop.carries[1].mul(loop.slices[0]) }, &.{total});
        keep("total", results.carries[0]);
        keep("running", results.outputs[0]);

        loop = .begin(&.{number(0)}, &.{xs}, .{ .reverse = true });
        total = loop.carries[0].add(loop.slices[0]);
        keep("reversed", loop.end(&.{total}, &.{total}).outputs[0]);

        loop = .begin(&.{number(0)}, &.{}, .{ .length = 4 });
        keep("turns", loop.end(&.{loop.carries[0].add(loop.index.cast(.float32))}, &.{}).carries[0]);

        keep("halved", halve(100));
        keep("bounded", halve(2));
        const gradient = th.gradients(results.carries[1], &.{xs})[0];
        keep("gradient", gradient);
        keep("second", th.gradients(gradient, &.{xs})[0]);
        keep("step", th.globalStep());
        return x;
    }

    fn halve(max_turns: i64) Tensor {
        const start = number(20);
        const loop: th.While = .begin(start.greater(3), &.{start}, max_turns);
        const half = loop.carries[0].div(2);
        return loop.end(half.greater(3), &.{half})[0];
    }
};

const Algebra = struct {
    pub const info: th.Info = .{ .name = "algebra" };

    pub fn forward(_: Algebra, x: Tensor) Tensor {
        const xs = vector(&.{ 1, 4, 2 });
        const top = xs.topK(2, 0);
        keep("largest", top.values);
        keep("positions", top.indices);
        keep("eigenvalues", vector(&.{ 2, 1, 1, 2 }).reshape(&.{ 2, 2 }).eigh().values);
        keep("suffixes", xs.cumsumWith(0, .{ .reverse = true }));
        keep("window", xs.dynamicSlice(th.fill(.int32, 1, &.{}), 0, 2));
        const w = th.weight("inner/w", .{ .orthogonal = .{ .gain = 2 } }, &.{ 2, 2 });
        keep("gram", th.einsum(&.{ w, w }, "ik,jk->ij"));
        return x;
    }
};

const Padding = struct {
    pub const info: th.Info = .{ .name = "padding" };

    pub fn forward(_: Padding, x: Tensor) Tensor {
        const m = vector(&.{ 1, 2, 3, 4 }).reshape(&.{ 1, 2, 2 });
        const split = th.masks.split(th.masks.attach(m, vector(&.{ 1, 0 }).reshape(&.{ 1, 2 }).cast(.bool)).neg());
        keep("filled", th.masks.fill(split.values, split.mask, 9));
        keep("unmasked", th.masks.fill(split.values, th.masks.of(split.values), 9));
        return x;
    }
};

const Plots = struct {
    pub const info: th.Info = .{ .name = "plots" };

    pub fn forward(_: Plots, x: Tensor) Tensor {
        th.imageSummary("picture", x.reshape(&.{ -1, 1, 2 }));
        th.histogramSummary("spread", x);
        return x;
    }
};

const Outer = struct {
    layer: th.InnerLayer,
    factor: f64 = 1,

    pub const info: th.Info = .{ .name = "outer", .outputs = &.{ "output", "extra" } };
    pub const options = .{ .layer = .{ .example = .{ .type = "relu" } }, .factor = .{ .null = 3 } };

    pub fn forwardMany(self: Outer, inputs: []const Tensor) []const Tensor {
        const outputs = self.layer.call(self.layer.name() orelse self.layer.component(), inputs);
        keep("facts", vector(&.{ self.factor, truth(self.layer.flag("use_bias")), truth(th.exists(outputs[outputs.len - 1])) }));
        th.omit(&.{"extra"});
        return outputs[0..1];
    }
};

const Tour = struct {
    shift: f64 = 1,

    pub const info: th.Info = .{ .name = "tour", .own_loss = true, .example_job = "{train: {batch_size: 4}}" };

    pub fn trainStep(self: Tour) Tensor {
        const model = th.model;
        const x = model.column("x");
        const first = model.call(.{ .loss = true, .outputs = &.{"drop"} });
        const loss = first.loss.?;
        const again = model.call(.{ .outputs = &.{"drop"}, .random_as = first, .discard_writes = true });
        keep("repeated", model.batchMean(first.outputs[0].sub(again.outputs[0]).abs()));
        keep("slope", model.batchMean(model.inputGradients(loss, &.{x})[0].abs()));

        const kernel = model.variables(&.{"a"});
        const doubled = kernel[0].read().mul(2);
        const moved = model.call(.{
            .loss = true,
            .training = false,
            .variables = kernel,
            .weights = &.{doubled},
            .columns = &.{.{ "x", x.add(self.shift) }},
            .masks = &.{.{ "y", model.columnMask("y").?.@"and"(x.greater(1)) }},
        });
        keep("moved", moved.loss.?);
        keep("moved_gradient", model.weightGradients(moved.loss.?, &.{doubled})[0]);

        const given = model.call(.{ .outputs = &.{"b"}, .values = &.{.{ "drop", x }}, .discard_writes = true });
        keep("given", model.batchMean(given.outputs[0].square()));
        const state = model.state(&.{});
        keep("facts", vector(&.{ @floatFromInt(state.len), @floatFromInt(first.variables.len), truth(model.columnMask("x") != null) }));

        model.applyGradients("other", kernel, model.variableGradients(loss, kernel));
        model.minimize("", loss, first.variables);
        return loss;
    }

    pub fn evaluationWeight(_: Tour, v: th.Variable) ?Tensor {
        return v.read().add(100);
    }
};
