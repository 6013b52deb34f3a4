//! The twin of ../c/tour.c.

const std = @import("std");
const th = @import("trainhost");
const Tensor = th.Tensor;

pub const components = .{ Arrays, Wrappers, State, Scopes, Settings, Pair, Compute, Lazy, Absolute, Energy, MeanSum, Peak, Largest, Bias, Joint } ++
    @import("research.zig").components ++ .{@import("exported.zig").Exported};

/// Shows a tensor to the test, as each replica's copy of a variable.
fn keep(name: []const u8, value: Tensor) void {
    th.Variable.create(name, .{ .shape = value.shape(), .synchronization = .replica_local, .aggregation = .sum }).assign(value.cast(.float32));
}

fn keepNumbers(name: []const u8, values: anytype) void {
    keep(name, th.op("constant", &.{}, .{ .values = values, .shape = .{values.len} }));
}

const Arrays = struct {
    pub const info: th.Info = .{ .name = "arrays" };

    pub fn forward(_: Arrays, x: Tensor) Tensor {
        const m = th.iota(4).cast(.float32).reshape(&.{ 2, 2 });
        keep("lerp", m.lerp(th.fill(.float32, 4, &.{2}), 0.25));
        keep("clip", m.clip(1, 2));
        keep("select", th.select(m.less(1).@"or"(m.greaterEqual(3)), m, 9));
        keep("broadcast_to", th.iota(2).broadcastTo(&.{ 2, 2 }));
        keep("transpose", m.transpose(&.{ 1, 0 }));
        keep("slice", m.slice(1, 1, 2));
        keep("pad", th.iota(2).pad(&.{ 1, 2 }));
        keep("concat", th.concat(&.{ m, m.neg() }, 1));
        keep("gather", m.gather(th.fill(.int32, 1, &.{1})));
        keep("one_hot", th.iota(2).oneHot(3));
        keep("matmul", m.matmul(m));
        keep("matmul_t", m.matmulT(m));
        keep("softmax", m.softmax(0));
        keep("log_softmax", m.logSoftmax(1));
        keep("argmax", m.argmax(0));
        keep("sum", m.sum(&.{}));
        keep("mean", m.mean(&.{1}));
        keep("max", m.max(&.{1}));
        keep("min", m.min(&.{1}));
        keep("sum_keep", m.sub(m.sumKeep(&.{1})));
        keep("mean_keep", m.sub(m.meanKeep(&.{1})));
        keep("variance", m.moments(&.{1}).variance);
        keep("uniform", th.randomUniform(&.{4096}).mean(&.{}).mul(4).round());
        keep("normal", th.randomNormal(&.{4096}).square().mean(&.{}).round());
        keepNumbers("facts", .{ th.hasOp("add"), th.hasOp("no"), m.size(), th.training(), th.trainable(), @intFromEnum(th.computeDType()), x.isMirrored() });
        return x;
    }
};

const Wrappers = struct {
    pub const info: th.Info = .{ .name = "wrappers" };

    pub fn forward(_: Wrappers, x: Tensor) Tensor {
        // The compiler checks only the functions that something refers to.
        inline for (comptime std.meta.declarations(th.ops)) |declaration| _ = &@field(th.ops, declaration.name);
        const m = th.ops.fromValues(.float32, &.{ 0, 1, 2, 3 }, &.{ 2, 2 });
        const v = th.ops.fromValues(.float32, &.{ 1.5, -2 }, &.{2});
        const image = m.reshape(&.{ 1, 2, 2, 1 });
        keep("floats", v);
        keep("float", v.padWith(&.{ 1, 0 }, .{ .value = 7 }));
        keep("int", m.gatherWith(th.iota(1), .{ .axis = 1 }));
        keep("bool", m.matmulWith(m, .{ .transpose_a = true }));
        keep("dtype", th.ops.iotaWith(2, .{ .dtype = .float32 }).mul(0.5));
        keep("default_dtype", th.iota(2).oneHotWith(2, .{}).mul(0.5));
        keep("string", image.avgPool2dWith(&.{2}, .{ .strides = &.{1}, .padding = "same" }));
        keep("defaults", image.conv2dWith(m.reshape(&.{ 2, 2, 1, 1 }), .{}));
        keep("groups", m.reshape(&.{ 1, 1, 2, 2 }).conv2dWith(v.reshape(&.{ 1, 1, 1, 2 }), .{ .groups = 2 }));
        const normalized = m.batchNormWith(v, v, 1, .{ .epsilon = 0 });
        keep("zero", normalized.y);
        keep("mean", normalized.mean);
        keep("variance", normalized.variance);
        keep("kept", m.sub(m.maxKeep(&.{1})));
        return x;
    }
};

const Settings = struct {
    units: u8,
    flag: bool = true,
    limit: ?f32 = null,
    mode: enum { fast, slow } = .fast,
    sizes: []const i32 = &.{ 2, -3 },
    rates: []const f64 = &.{ 0.1, -1e-7, 0.30000000000000004 },
    tags: []const []const u8 = &.{"a"},
    padding: th.IntsOrWord(enum { same }) = .{ .word = .same },
    range: struct { high: f64 = 1 } = .{ .high = 6 },

    pub const options = .{
        .units = .{ .example = 3, .min = 1, .max = 9, .doc = "Units." },
        .limit = .{ .above = 0, .below = 1 },
        .rates = .{ .example = .{ 5e-324, 2.225073858507201e-308, 1.7976931348623157e308, 1e23 } },
    };

    pub const info: th.Info = .{
        .name = "settings",
        .doc = "A \"doc\"\nwith \\ and é.",
        .inputs = &.{.{ .name = "x", .dtype = .any, .shape = &.{}, .min = 0, .max = 2.5 }},
        .per_replica_statistics = true,
        .surrogate_gradient = true,
    };

    pub fn forward(self: Settings, x: Tensor) Tensor {
        keepNumbers("sizes", self.sizes);
        keepNumbers("rates", self.rates);
        keepNumbers("others", [_]f64{
            @floatFromInt(self.units),
            if (self.flag) 1 else 0,
            self.limit orelse -1,
            if (self.mode == .slow) 1 else 0,
            @floatFromInt(self.tags.len),
            if (self.padding == .word) -1 else @floatFromInt(self.padding.ints[0]),
            self.range.high,
        });
        return x;
    }
};

const State = struct {
    pub const info: th.Info = .{ .name = "state" };

    pub fn forward(_: State, x: Tensor) Tensor {
        const V = th.Variable;
        const rows: V = .create("rows", .{ .shape = &.{7}, .initializer = .{ .constant = 6 }, .trainable = false });
        const count: V = .create("count", .{ .dtype = .int32, .colocate_with = rows, .aggregation = .sum });
        count.assignAdd(th.replicas.localRows());
        keep("new_count", count.read());
        keep("uniform", th.weight("u", .{ .uniform = .{ .minval = 3, .maxval = 4 } }, &.{2}).floor());
        keep("truncated", th.weight("t", .{ .truncated_normal = .{ .mean = 5, .stddev = 1 } }, &.{2000}).max(&.{}).round());
        keep("normal", th.weight("n", .{ .normal = .{ .mean = 5, .stddev = 0.01 } }, &.{2}).round());
        th.replicas.mergeCall(&.{});
        inline for (.{ V.scatterUpdate, V.scatterAdd, V.scatterSub, V.scatterMul, V.scatterDiv, V.scatterMin, V.scatterMax }, 0..) |scatter, i| {
            scatter(rows, th.fill(.int32, i, &.{1}), th.fill(.float32, 2, &.{1}));
        }
        V.create("average", .{ .initializer = .ones, .trainable = false }).moveToward(th.scalar(5), 0.25);
        th.replicas.mergeReturn(&.{});
        return x.add(V.create("w", .{ .initializer = .{ .constant = 2 }, .l1 = 0.5, .l2 = 0.25 }).read().mul(0));
    }
};

const Scopes = struct {
    pub const info: th.Info = .{ .name = "scopes" };

    pub fn forward(_: Scopes, x: Tensor) Tensor {
        const replicas = th.replicas;
        const total = x.sum(&.{});
        keep("id", replicas.id());
        keep("global_rows", replicas.globalRows());
        keep("all_reduce", replicas.allReduce(.mean, total));
        const negative = total.neg();
        replicas.mergeCall(&.{ total, negative });
        const inside = replicas.inCrossReplicaContext();
        const merged = [_]Tensor{ replicas.reduce(.sum, total), replicas.batchReduce(.mean, &.{ total, negative })[1], replicas.broadcast(total) };
        replicas.mergeReturn(&merged);
        keep("reduce", merged[0]);
        keep("batch_reduce", merged[1]);
        keep("broadcast", merged[2]);
        th.ifBegin(total.greater(10.5));
        th.ifElse(&.{total.mul(2)});
        keep("if", th.ifEnd(&.{negative})[0]);
        th.outsideBegin();
        const outside = total.add(1);
        th.outsideEnd(&.{outside});
        keep("outside", outside);
        keepNumbers("facts", .{ replicas.count(), inside, replicas.inCrossReplicaContext(), if (th.enclosingTpuContext()) |tpu| tpu.replicas else 0 });
        return x;
    }
};

const Pair = struct {
    pub const info: th.Info = .{
        .name = "pair",
        .inputs = &.{ .{ .name = "a" }, .{ .name = "b", .variadic = true } },
        .outputs = &.{ "left", "right" },
    };

    pub fn forwardMany(_: Pair, inputs: []const Tensor) ![2]Tensor {
        const w = th.weight("w", .ones, &.{});
        const frozen = th.weight("frozen", .ones, &.{});
        const rule: th.CustomGradient = .begin(&.{ w, frozen }, &.{w.mul(frozen)});
        th.addLoss(rule.end(&.{ rule.upstream[0].mul(3), null })[0]);
        th.summary("inputs", th.scalar(@floatFromInt(inputs.len)));
        th.debugPrint("w", w);
        std.log.info("{d} inputs", .{inputs.len});
        const name = try std.fmt.allocPrint(th.allocator, "inner_{d}", .{1});
        return .{ th.callLayer("dense", name, .{ .units = 2, .use_bias = false }, inputs[0..1])[0], inputs[1] };
    }
};

const Compute = struct {
    kernel: []const u8 = "total",

    pub const info: th.Info = .{ .name = "compute" };

    pub fn forward(self: Compute, x: Tensor) Tensor {
        if (std.mem.eql(u8, self.kernel, "stop")) keep("beyond", th.iota(x.shape()[x.rank()]));
        const results = th.applyKernel(self.kernel, &.{x}, .{
            .outputs = &.{ .{ .dtype = .float32, .shape = &.{4} }, th.replicas.id().typeOf() },
            .attributes = std.mem.asBytes(&@as(i32, 7)),
        });
        keep("total", results[0]);
        keep("attribute", results[1]);
        return x;
    }

    pub const kernels = struct {
        pub fn total(k: th.Kernel) !void {
            std.mem.doNotOptimizeAway(try th.allocator.alloc(u8, 40 << 20));
            var sum: @Vector(4, f32) = @splat(0);
            for (k.inputs[0].read(f32)) |x| sum += @splat(x);
            k.outputs[0].write(f32, &@as([4]f32, sum));
            k.outputs[1].write(i32, &.{std.mem.bytesToValue(i32, k.attributes)});
        }

        pub fn misread(k: th.Kernel) void {
            _ = k.inputs[0].read(i32);
        }

        pub fn hoard(_: th.Kernel) !void {
            _ = try th.allocator.alloc(u8, 1 << 30);
        }

        pub fn refuse(_: th.Kernel) !void {
            return error.NotToday;
        }
    };
};

const Absolute = struct {
    pub const info: th.Info = .{ .name = "absolute" };

    pub fn loss(_: Absolute, predictions: Tensor, labels: Tensor) Tensor {
        return predictions.sub(labels).abs().sum(&.{-1});
    }
};

const Energy = struct {
    pub const info: th.Info = .{ .name = "energy" };

    pub fn loss(_: Energy, predictions: Tensor) Tensor {
        return predictions.square().sum(&.{-1});
    }
};

const MeanSum = struct {
    pub const info: th.Info = .{ .name = "mean_sum" };

    pub fn measure(_: MeanSum, predictions: Tensor) th.Measurement {
        return .{ .sum = predictions.sum(&.{}), .count = th.replicas.localRows() };
    }
};

const Peak = struct {
    pub const info: th.Info = .{ .name = "peak", .better = .lower };

    pub fn tally(_: Peak, predictions: Tensor, labels: Tensor, mask: Tensor) th.Tally {
        th.nameClass(th.positiveClass() + th.labelKind().len + th.activation().len);
        const positives = th.select(mask, labels, 0).cast(.int32).sum(&.{0});
        return .init(&.{positives}, &.{ predictions, mask });
    }

    pub fn result(_: Peak, all: th.Tally) Tensor {
        return th.select(all.rows[1], all.rows[0], 0).max(&.{}).div(all.totals[0].max(&.{}));
    }
};

const Largest = struct {
    pub const info: th.Info = .{ .name = "largest" };

    pub fn tally(_: Largest, predictions: Tensor) th.Tally {
        return .init(&.{}, &.{predictions});
    }

    pub fn result(_: Largest, all: th.Tally) Tensor {
        return all.rows[0].max(&.{});
    }
};

const Bias = struct {
    pub const info: th.Info = .{ .name = "bias" };

    pub fn measure(_: Bias, predictions: Tensor, labels: Tensor) th.Measurement {
        return .{ .sum = predictions.sub(labels).sum(&.{}), .count = th.replicas.localRows().cast(.float32) };
    }
};

const Lazy = struct {
    boost: f64 = 1,

    pub const info: th.Info = .{ .name = "lazy", .learning_rate = 0.5, .lazy_sparse = true };

    pub fn update(self: Lazy, v: th.Variable, grad: Tensor, rate: Tensor) void {
        v.assignSub(grad.mul(rate).mul(self.boost));
    }

    pub fn updateSparse(_: Lazy, v: th.Variable, grad: th.Sparse, rate: Tensor) void {
        _ = v.slot("start", .{ .from = v.read() });
        v.slotShaped("step", .zeros, &.{}).assign(th.step());
        v.scatterSub(grad.indices, grad.values.mul(rate));
    }

    pub fn evaluationWeight(_: Lazy, v: th.Variable) ?Tensor {
        return if (v.shape().len == 2 and v.dtype() == .float32) v.read().mul(2) else null;
    }
};

const Joint = struct {
    pub const info: th.Info = .{ .name = "joint" };

    pub fn updateAll(_: Joint, targets: []const th.Target(Joint)) void {
        for (targets) |t| {
            const chosen = std.mem.eql(u8, t.name, "dense/bias") and t.collections.len == 1;
            t.variable.assign(if (chosen) t.rate.neg() else t.rate.mul(targets.len));
        }
    }
};
