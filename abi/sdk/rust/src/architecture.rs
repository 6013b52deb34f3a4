use crate::json::Json;
use crate::options::configured;
use crate::{Component, Options, Record, Tensor, fail, raw};

/// The collection for the variables of a classifier's head, which a checkpoint may lack.
pub const HEAD_COLLECTION: &str = "head";

/// What an architecture is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// Logits `[batch, time, vocabulary]` for the token after each one. A position must not see
    /// later ones.
    CausalLm,
    /// Logits `[batch, classes]`. The host sets the option `num_labels`, which the architecture
    /// must have.
    Classification,
}

impl Task {
    fn name(self) -> &'static str {
        match self {
            Self::CausalLm => "causal_lm",
            Self::Classification => "classification",
        }
    }

    fn of(call: Record) -> Self {
        match call.string("task", 0).as_str() {
            "causal_lm" => Self::CausalLm,
            "classification" => Self::Classification,
            other => fail!("this SDK does not know the task {other:?}"),
        }
    }
}

/// A batch of texts. The batch may be empty.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Tokens {
    /// Int32 `[batch, time]`, padded on the right with 0.
    pub ids: Tensor,
    /// Bool `[batch, time]`, and false at padding.
    pub mask: Tensor,
    /// Int32 `[time]`. It counts up from 0, or in generation from the number of cached tokens.
    pub positions: Tensor,
    /// Int32 `[batch, time]`: transformers' `token_type_ids`. It is 0 unless the rows are pairs.
    pub types: Tensor,
}

/// A whole pretrained model. Its options are the keys of `config.json` that it reads, and its
/// variables have the names and layouts of the checkpoint's tensors.
pub trait Architecture: Options {
    /// Returns the logits.
    fn forward(&self, task: Task, tokens: Tokens) -> Tensor;
}

impl Component {
    /// An architecture for the models whose `config.json` has that `model_type`. Each of its tasks
    /// comes with the name of transformers' class for it, such as `GPT2LMHeadModel`.
    pub fn architecture<T: Architecture>(model_type: &'static str, tasks: &[(Task, &str)]) -> Self {
        let forward: fn(Record) = |call| {
            let tokens = Tokens {
                ids: Tensor(call.handle("ids")),
                mask: Tensor(call.handle("mask")),
                positions: Tensor(call.handle("positions")),
                types: Tensor(call.handle("token_types")),
            };
            let logits = configured::<T>(call).forward(Task::of(call), tokens);
            call.with("outputs", logits);
        };
        let names = tasks.iter().map(|(task, _)| Json::text(task.name()));
        let classes = tasks
            .iter()
            .map(|(task, class)| (task.name(), Json::text(class)));
        Self::new::<T>(model_type, "architecture", vec![("forward", forward)])
            .with("tasks", Json::List(names.collect()))
            .with("class_names", Json::Object(classes.collect()))
    }

    /// Gives an architecture's `base_model_prefix`, which a checkpoint may leave out of its names.
    pub fn base_prefix(self, prefix: &str) -> Self {
        self.with("base_prefix", Json::text(prefix))
    }

    /// Names the option that holds an architecture's number of positions. A text may have that many
    /// tokens, less the [reserved](Self::reserved_positions) ones.
    pub fn positions_option(self, name: &str) -> Self {
        self.with("positions_option", Json::text(name))
    }

    /// Says how many of an architecture's positions no token can have.
    pub fn reserved_positions(self, count: u32) -> Self {
        self.with("reserved_positions", Json::Int(count.into()))
    }
}

impl Tensor {
    /// Returns the tensor, whose `axis` runs over [`Tokens::positions`]. In generation it stores the
    /// tensor at those positions, and returns all that the cache of that name has room for, from
    /// position 0 on. The caller masks what lies past each position.
    #[must_use]
    pub fn cache(self, name: &str, axis: isize) -> Self {
        Self(raw::cache(name, self.0, axis as i32))
    }
}
