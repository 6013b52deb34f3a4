use std::sync::atomic::{AtomicU32, Ordering};

use crate::raw::{self, Handle};
use crate::{DType, Record, Tensor, Tensors};

/// The record of the running call.
static CALL: AtomicU32 = AtomicU32::new(0);

pub(crate) fn begin(call: Handle) -> Record {
    CALL.store(call, Ordering::Relaxed);
    Record(call)
}

pub(crate) fn current() -> Record {
    Record(CALL.load(Ordering::Relaxed))
}

/// Stops the plugin with a formatted message, which should name the cause and the way out.
#[macro_export]
macro_rules! fail {
    ($($format:tt)+) => {
        $crate::fail(&::std::format!($($format)+))
    };
}

/// Stops the plugin with a message for the user.
pub fn fail(message: &str) -> ! {
    raw::fail(message);
    std::process::abort()
}

/// Writes a line to the host's log while tracing. [`debug_print`] shows values at run time.
pub fn log(message: &str) {
    raw::log(message);
}

/// Whether the host has an op.
pub fn has_op(name: &str) -> bool {
    raw::has_op(name) != 0
}

/// Whether a training step is being traced, and not inference.
pub fn training() -> bool {
    current().int("training") != 0
}

/// Whether the job lets this layer learn.
pub fn trainable() -> bool {
    current().int("trainable") != 0
}

/// The dtype that layers take and return: 16 bits under mixed precision.
pub fn compute_dtype() -> DType {
    DType::from_raw(current().int("compute_dtype") as i32)
}

/// The number of updates so far, as an int64 scalar. In a saved model it is that of its weights.
pub fn global_step() -> Tensor {
    Tensor(raw::global_step())
}

/// The optimizer's updates before this one, as an int64 scalar. It is [`global_step`], unless a
/// method applies the optimizer more or less often than once a step. Only optimizers have it.
pub fn step() -> Tensor {
    Tensor(current().handle("step"))
}

/// Runs another layer, from any loaded module, and returns its outputs. Its variables are called
/// `LAYER/name/VARIABLE`, and calling it twice by one name shares them. An output that the layer
/// [omits](omit) does not [exist](Tensor::exists).
pub fn call_layer(
    component: &str,
    name: &str,
    options: Record,
    inputs: impl Tensors,
) -> Vec<Tensor> {
    let results = raw::call_component(component, name, options.0, &inputs.handles());
    Record(results).handles("outputs", Tensor)
}

/// Says that a layer does not give these of its declared outputs with its present options, and
/// returns only the others. The first cannot be omitted. A job that reads one is refused.
pub fn omit(outputs: &[&str]) {
    current().with("omitted", outputs);
}

/// Adds to the training loss the mean, over the global batch, of a scalar or of values per row.
pub fn add_loss(value: Tensor) {
    raw::add_loss(value.0);
}

/// Writes the mean of `value`, over the global batch, to the metrics of each step as `LAYER/name`.
pub fn summary(name: &str, value: Tensor) {
    raw::summary(name, value.0);
}

/// Shows the first images of the global batch in TensorBoard, at intervals during training.
///
/// They are `[rows, height, width]`, or `[rows, height, width, channels]` with 1, 3 or 4 channels.
/// Floats go from 0 to 1, and integers to 255.
pub fn image_summary(name: &str, images: Tensor) {
    raw::image_summary(name, images.0);
}

/// Shows the distribution of `values` over the global batch in TensorBoard, at intervals during
/// training.
pub fn histogram_summary(name: &str, values: Tensor) {
    raw::histogram_summary(name, values.0);
}

/// Logs the start of `value` when the step runs, a limited number of times.
pub fn debug_print(label: &str, value: Tensor) {
    raw::debug_print(label, value.0);
}
