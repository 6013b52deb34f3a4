use crate::json::Json;
use crate::{OptionValue, Record, Tensor, Tensors, call_layer, raw};

/// An option that holds another layer, which a job writes as `{type: lstm, units: 8}`.
///
/// ```no_run
/// trainhost::options! {
///     struct Residual {
///         /// The layer whose result is added to the input.
///         #[option(example_json = r#"{"type": "dense", "units": 6}"#)]
///         layer: trainhost::InnerLayer,
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct InnerLayer(Record);

impl InnerLayer {
    /// The name of the layer's component: its `type`.
    pub fn component(self) -> String {
        self.0.string("type", 0)
    }

    /// The name that the job gives the layer, if any.
    pub fn name(self) -> Option<String> {
        OptionValue::read(self.0, "name")
    }

    /// Whether the layer has a bool option of that name, which is true.
    pub fn flag(self, option: &str) -> bool {
        raw::field_type(self.0.0, option) == raw::field::INT && self.0.int(option) != 0
    }

    /// Runs the layer under a name, as [`call_layer`] does.
    pub fn call(self, name: &str, inputs: impl Tensors) -> Vec<Tensor> {
        call_layer(&self.component(), name, self.0, inputs)
    }
}

impl OptionValue for InnerLayer {
    const TYPE: &'static str = "layer";

    fn read(options: Record, name: &str) -> Self {
        Self(Record(options.handle(name)))
    }

    fn to_json(&self) -> Json {
        crate::fail("an InnerLayer takes no default; give it an example with example_json")
    }
}
