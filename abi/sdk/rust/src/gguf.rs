use crate::json::Json;
use crate::options::configured;
use crate::{Architecture, Component, Record, Value};

const HOOK: &str = "gguf";

/// An architecture whose language models can be exported for llama.cpp. Declare that with
/// [`Component::gguf`].
pub trait GgufExporter: Architecture {
    /// Describes the file. It fails for a setting that llama.cpp cannot express.
    fn gguf(&self, file: GgufFile);
}

/// Gathers a file's metadata and tensors. The host adds the tokenizer, and chooses the dtypes.
#[derive(Clone, Copy, Debug)]
pub struct GgufFile(Record);

/// A tensor of a [`GgufFile`].
#[derive(Clone, Copy, Debug)]
pub struct GgufTensor(Record);

impl GgufFile {
    /// Adds metadata, of which `general.architecture` is required. A value is a string, an integer
    /// (uint32) or a float (float32).
    pub fn set(self, key: &str, value: impl Value) {
        self.entry(key).with("value", value);
    }

    /// Adds metadata that is a bool.
    pub fn set_bool(self, key: &str, value: bool) {
        self.entry(key).with("value", value).with("is_bool", true);
    }

    /// Adds a variable under llama.cpp's name. Every variable must be in at least one tensor.
    pub fn tensor(self, name: &str, variable: &str) -> GgufTensor {
        GgufTensor(self.named(name).with("variable", variable))
    }

    /// Adds a vector of constants.
    pub fn constant(self, name: &str, values: &[f64]) {
        self.named(name).with("values", values);
    }

    fn entry(self, key: &str) -> Record {
        let entry = Record::new().with("key", key);
        self.0.with("metadata", entry);
        entry
    }

    fn named(self, name: &str) -> Record {
        let tensor = Record::new().with("name", name);
        self.0.with("tensors", tensor);
        tensor
    }
}

impl GgufTensor {
    /// Swaps the axes of a matrix.
    pub fn transpose(self) -> Self {
        Self(self.0.with("transpose", true))
    }

    /// Picks entries of the first axis, after any transposition: row `i` is the former `rows[i]`.
    pub fn rows(self, rows: &[usize]) -> Self {
        Self(self.0.with("rows", rows))
    }
}

impl Component {
    /// Lets `trainhost export` write an architecture's language models as GGUF.
    pub fn gguf<T: GgufExporter>(mut self) -> Self {
        let hook: fn(Record) = |call| configured::<T>(call).gguf(GgufFile(call));
        self.hooks.push((HOOK, hook));
        self.with("hooks", Json::List(vec![Json::text(HOOK)]))
    }
}
