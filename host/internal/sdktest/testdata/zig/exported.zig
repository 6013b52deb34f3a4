//! The twin of ../go/gguf.go.

const th = @import("trainhost");

pub const Exported = struct {
    width: i64 = 2,

    pub const info: th.Info = .{ .name = "exported", .class_names = .{ .causal_lm = "Exported" } };

    pub fn forwardTokens(self: Exported, _: th.Task, tokens: th.Tokens) th.Tensor {
        return th.weight("table.weight", .{ .normal = .{ .stddev = 1 } }, &.{ 4, self.width }).gather(tokens.ids);
    }

    pub fn gguf(self: Exported, file: th.GgufFile) void {
        file.set("toy.width", self.width);
        file.set("toy.epsilon", 0.5);
        file.set("toy.parallel", true);
        file.set("general.architecture", "toy");
        file.add(.{ .name = "constant", .values = &.{ 1, 2.5 } });
        file.add(.{ .name = "plain", .variable = "table.weight" });
        file.add(.{ .name = "arranged", .variable = "table.weight", .transpose = true, .rows = &.{ 2, 0 } });
    }
};
