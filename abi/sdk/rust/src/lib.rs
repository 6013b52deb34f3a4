//! The Rust SDK for trainhost plugins.
//!
//! A component is a struct of [`options!`] with a trait that gives its mathematics: [`Layer`],
//! [`MultiLayer`], [`Loss`], [`Metric`], [`Optimizer`], [`JointOptimizer`] or [`Method`]. The host
//! calls it once for each input shape and replays the recorded graph natively, so it never loops
//! over numbers.
//! [`UnsupervisedLoss`] and [`UnsupervisedMetric`] take no labels. A [`TallyMetric`] has a formula
//! for its result. An [`Architecture`] is a whole pretrained model.
//!
//! ```no_run
//! use trainhost::{Component, Layer, Tensor};
//!
//! trainhost::options! {
//!     /// Multiplies by a constant.
//!     struct Scale {
//!         /// What to multiply by.
//!         #[option(above = 0)]
//!         factor: f64 = 2.0,
//!     }
//! }
//!
//! impl Layer for Scale {
//!     fn forward(&self, x: Tensor) -> Tensor {
//!         self.factor * x
//!     }
//! }
//!
//! trainhost::export!(Component::layer::<Scale>("scale"));
//! ```
//!
//! Nothing here returns an error. A wrong call, [`fail!`] or a panic stops the plugin, and the host
//! tells the user why. Tensors and variables are valid until the method that got them returns; all
//! lasting state belongs in variables, never in a `static`.

#![warn(missing_docs)]

mod architecture;
mod arithmetic;
mod call;
mod component;
mod control;
mod gguf;
mod inner_layer;
mod json;
mod kernel;
mod loops;
mod mask;
mod method;
mod module;
mod ops;
mod optimizer;
mod options;
#[rustfmt::skip]
pub mod raw;
mod record;
mod replicas;
mod tally;
mod tensor;
mod variable;

pub use architecture::{Architecture, HEAD_COLLECTION, Task, Tokens};
pub use call::{
    add_loss, call_layer, compute_dtype, debug_print, fail, global_step, has_op, histogram_summary,
    image_summary, log, omit, step, summary, trainable, training,
};
pub use component::{
    Component, Input, Layer, Loss, Metric, MultiLayer, UnsupervisedLoss, UnsupervisedMetric,
};
pub use control::{
    Tensors, TpuContext, cond, custom_gradient, enclosing_tpu_context, gradients, outside,
};
pub use gguf::{GgufExporter, GgufFile, GgufTensor};
pub use inner_layer::InnerLayer;
pub use kernel::{Buffer, Element, Kernel, KernelCall};
pub use loops::{ScanOptions, repeat, scan, scan_with, while_loop};
pub use method::{
    Method, ModelCall, ModelResult, Weight, apply_gradients, batch_mean, column, column_mask,
    input_gradients, minimize, model_state, model_variables, weight_gradients,
};
pub use ops::*;
pub use optimizer::{JointOptimizer, Optimizer, Sparse, Target};
pub use options::{IntsOrWord, OptionValue, Options};
pub use record::{Record, Value};
pub use replicas::{
    Aggregation, all_reduce, batch_reduce, broadcast, global_rows, in_cross_replica_context,
    local_rows, merge_call, reduce, replica_count, replica_id,
};
pub use tally::{
    Tally, TallyMetric, UnsupervisedTallyMetric, activation, label_kind, name_class, positive_class,
};
pub use tensor::{DType, REST, Tensor, op};
pub use variable::{Initializer, Variable, VariableBuilder, weight};

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::json::Json;
    pub use crate::module::{Export, describe, dispatch};
    pub use crate::options::Field;
}
