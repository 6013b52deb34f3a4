//! What a component can ask of the running call.

const raw = @import("raw.zig");
const Record = @import("Record.zig");
const Tensor = @import("tensor.zig").Tensor;

pub var record: Record = .{ .handle = 0 };

/// Whether a training step is being traced, and not inference.
pub fn training() bool {
    return record.get(bool, "training");
}

/// Whether the job lets this layer learn.
pub fn trainable() bool {
    return record.get(bool, "trainable");
}

/// The dtype that layers take and return: 16 bits under mixed precision.
pub fn computeDType() raw.DType {
    return @enumFromInt(record.get(i32, "compute_dtype"));
}

/// The number of updates so far, as an int64 scalar. In a saved model it is that of its weights.
pub fn globalStep() Tensor {
    return .{ .handle = raw.globalStep() };
}

/// The optimizer's updates before this one, as an int64 scalar. It is `globalStep`, unless a method
/// applies the optimizer more or less often than once a step. Only optimizers have it.
pub fn step() Tensor {
    return record.get(Tensor, "step");
}

/// In `tally` and `result`, what the labels stand for: "class_numbers", "one_hot", "binary",
/// "probabilities", or the "values" of a regression.
pub fn labelKind() []const u8 {
    return record.get([]const u8, "label_kind");
}

/// There, what turns the predictions into probabilities: "sigmoid", "softmax", or "" for nothing.
pub fn activation() []const u8 {
    return record.get([]const u8, "activation");
}

/// There, the class that a metric of one class should take by default: the rarest of named classes, or else 1.
pub fn positiveClass() i64 {
    return record.get(i64, "positive_class");
}

/// Says, in `tally`, that the result is that of one class. The run then tells the user which.
pub fn nameClass(class: i64) void {
    record.put("class", class);
}

/// Runs another layer, from any loaded module, with a struct of options, and returns its outputs.
/// Its variables are called LAYER/name/VARIABLE, and calling it twice by one name shares them.
pub fn callLayer(component: []const u8, name: []const u8, options: anytype, inputs: []const Tensor) []const Tensor {
    const results: Record = .{ .handle = raw.callComponent(component, name, Record.init(options).handle, @ptrCast(inputs)) };
    return results.get([]const Tensor, "outputs");
}

/// Says that a layer does not give these of its declared outputs with its present options, and returns only the others.
/// The first cannot be omitted. A job that reads one is refused, and a calling layer can ask whether one `exists`.
pub fn omit(outputs: []const []const u8) void {
    record.put("omitted", outputs);
}

/// Adds to the training loss the mean, over the global batch, of a scalar or of values per row.
pub fn addLoss(value: Tensor) void {
    raw.addLoss(value.handle);
}

/// Writes the mean of value, over the global batch, to the metrics of each step as LAYER/name.
pub fn summary(name: []const u8, value: Tensor) void {
    raw.summary(name, value.handle);
}

/// Shows the first images of the global batch in TensorBoard, at intervals during training. They are [rows, height, width],
/// or [rows, height, width, channels] with 1, 3 or 4 channels. Floats go from 0 to 1, and integers to 255.
pub fn imageSummary(name: []const u8, images: Tensor) void {
    raw.imageSummary(name, images.handle);
}

/// Shows the distribution of values over the global batch in TensorBoard, at intervals during training.
pub fn histogramSummary(name: []const u8, values: Tensor) void {
    raw.histogramSummary(name, values.handle);
}

/// Logs the start of value when the step runs, a limited number of times.
pub fn debugPrint(label: []const u8, value: Tensor) void {
    raw.debugPrint(label, value.handle);
}
