use crate::call::current;
use crate::json::Json;
use crate::optimizer::{EVALUATION_HOOK, put_evaluation_weights};
use crate::options::configured;
use crate::raw::{self, Handle};
use crate::{Component, Options, Record, Tensor, Tensors, Variable};

/// Owns the training step: it calls the model, takes gradients and applies updates, as often as it
/// likes. The host makes that right over replicas and accumulated batches, and under loss scaling.
///
/// ```no_run
/// use trainhost::{Method, ModelCall, Tensor, minimize};
///
/// trainhost::options!(struct Plain;);
///
/// impl Method for Plain {
///     fn step(&self) -> Tensor {
///         let pass = ModelCall::new().with_loss().run();
///         minimize("", pass.loss(), &pass.variables);
///         pass.loss()
///     }
/// }
/// ```
pub trait Method: Options {
    /// Takes one step, and returns the loss to log.
    fn step(&self) -> Tensor;

    /// What evaluation and the saved model use in place of `w`, if anything. It cannot write.
    fn evaluation_weight(&self, _w: Variable) -> Option<Tensor> {
        None
    }
}

impl Component {
    /// A method. Its [inputs](Self::input) are the columns of the data that it reads, if the model
    /// and the losses may not.
    pub fn method<T: Method>(name: &'static str) -> Self {
        let step: fn(Record) = |call| {
            call.with("loss", configured::<T>(call).step());
        };
        let evaluate = |call| put_evaluation_weights(call, T::evaluation_weight);
        let hooks = vec![("step", step), (EVALUATION_HOOK, evaluate)];
        Self::new::<T>(name, "method", hooks).with("hooks", Json::texts(&[EVALUATION_HOOK]))
    }

    /// Declares a method that computes its own losses, so that a job with it needs none.
    pub fn own_loss(self) -> Self {
        self.with("own_loss", Json::Bool(true))
    }

    /// For a method that needs a particular model: the YAML of the job's keys that
    /// `trainhost plugin test` trains it with.
    pub fn example_job(self, yaml: &str) -> Self {
        self.with("example_job", Json::String(yaml.into()))
    }
}

/// This replica's rows of a column of the batch, such as `x` or `y`. Only methods have columns.
pub fn column(name: &str) -> Tensor {
    Tensor(Record(current().handle("columns")).handle(name))
}

/// Bools that are false where a column has no value, as in padding, unless it has all.
pub fn column_mask(name: &str) -> Option<Tensor> {
    let masks = Record(current().handle("masks"));
    masks.has(name).then(|| Tensor(masks.handle(name)))
}

/// One application of the model, or of a part of it. By default it trains, reads the batch and the
/// variables, and draws new random numbers.
#[derive(Debug, Default)]
#[must_use]
pub struct ModelCall {
    spec: Record,
    columns: Record,
    masks: Record,
    values: Record,
}

impl ModelCall {
    /// A call that asks for nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for a layer's result, as `LAYER` or `LAYER:OUTPUT`. Only the layers that it needs run.
    pub fn with_output(self, name: &str) -> Self {
        self.spec.with("outputs", name);
        self
    }

    /// Asks for the job's loss: its weighted losses, those that layers add, and the regularizers.
    pub fn with_loss(self) -> Self {
        self.spec.with("loss", true);
        self
    }

    /// Replaces a column of the batch, for the model and the losses.
    pub fn column(self, name: &str, rows: Tensor) -> Self {
        self.columns.with(name, rows);
        self
    }

    /// Replaces a column's mask.
    pub fn mask(self, column: &str, mask: Tensor) -> Self {
        self.masks.with(column, mask);
        self
    }

    /// Gives a layer's result, which is then not computed. `input` and `input:NAME` give an input
    /// without changing a target.
    pub fn value(self, layer: &str, value: Tensor) -> Self {
        self.values.with(layer, value);
        self
    }

    /// Gives a mirrored tensor to read in place of each of the variables.
    pub fn weights(self, variables: &[Variable], weights: &[Tensor]) -> Self {
        self.spec.with("variables", variables);
        self.spec.with("weights", weights);
        self
    }

    /// Runs the layers as an evaluation does.
    pub fn inference(self) -> Self {
        self.spec.with("training", false);
        self
    }

    /// Keeps the layers from moving their state, such as batch norm's statistics.
    pub fn discard_writes(self) -> Self {
        self.spec.with("discard_writes", true);
        self
    }

    /// Repeats the random numbers of an earlier call.
    pub fn random_as(self, earlier: &ModelResult) -> Self {
        self.spec.with("stream", earlier.record.int("stream"));
        self
    }

    /// Applies the model.
    pub fn run(self) -> ModelResult {
        self.spec.with("columns", self.columns);
        self.spec.with("masks", self.masks);
        self.spec.with("values", self.values);
        let record = Record(raw::call_model(self.spec.0));
        ModelResult {
            outputs: record.handles("outputs", Tensor),
            variables: record.handles("variables", Variable),
            record,
        }
    }
}

/// What a [`ModelCall`] gives.
#[derive(Clone, Debug)]
pub struct ModelResult {
    /// The results that the call asked for, in that order. Floats are float32.
    pub outputs: Vec<Tensor>,
    /// The trainable variables of the layers that ran.
    pub variables: Vec<Variable>,
    record: Record,
}

impl ModelResult {
    /// The job's loss, as a mirrored scalar over all rows of the step.
    pub fn loss(&self) -> Tensor {
        if !self.record.has("loss") {
            crate::fail("this call of the model has no loss; ask for it with ModelCall::with_loss");
        }
        Tensor(self.record.handle("loss"))
    }
}

/// The variables that the job trains: those that match a layer's name or a glob such as
/// `*/kernel`, or all for no pattern.
pub fn model_variables(patterns: &[&str]) -> Vec<Variable> {
    find_variables(patterns).handles("variables", Variable)
}

/// The model's other variables, such as moving statistics and frozen weights.
pub fn model_state(patterns: &[&str]) -> Vec<Variable> {
    find_variables(patterns).handles("state", Variable)
}

fn find_variables(patterns: &[&str]) -> Record {
    let selection = Record::new().with("variables", patterns);
    Record(raw::find_variables(selection.0))
}

/// The mean of a scalar or of values per row over all rows of the step, as a mirrored scalar with
/// a gradient.
pub fn batch_mean(value: Tensor) -> Tensor {
    Tensor(raw::batch_mean(value.0))
}

/// A [`Variable`], or a mirrored [`Tensor`] that stood in for one in a [`ModelCall`].
pub trait Weight: Copy {
    #[doc(hidden)]
    fn handle(self) -> Handle;
}

impl Weight for Variable {
    fn handle(self) -> Handle {
        self.0
    }
}

impl Weight for Tensor {
    fn handle(self) -> Handle {
        self.0
    }
}

/// The gradient of a loss for each weight. They are those of all rows of the step, unscaled, and
/// have gradients too. A loss that is no mirrored scalar stands for its [`batch_mean`].
pub fn weight_gradients(loss: Tensor, weights: &[impl Weight]) -> Vec<Tensor> {
    let mut handles = handles_of(weights);
    raw::weight_gradients(loss.0, &mut handles);
    handles.into_iter().map(Tensor).collect()
}

/// [`weight_gradients`] for tensors of this replica's rows, such as a column or a layer's result.
pub fn input_gradients<R: Tensors>(loss: Tensor, inputs: R) -> R {
    inputs.replaced(|inputs| raw::input_gradients(loss.0, inputs))
}

/// Clips mirrored gradients and runs the job's optimizer on them. Later calls see the new weights.
///
/// Each name of an optimizer has its own slots and its own count of updates. A method that needs
/// only one leaves the name empty.
pub fn apply_gradients(optimizer: &str, variables: &[Variable], gradients: &[Tensor]) {
    raw::apply_gradients(optimizer, &handles_of(variables), &handles_of(gradients));
}

/// Applies the gradients of a loss.
pub fn minimize(optimizer: &str, loss: Tensor, variables: &[Variable]) {
    apply_gradients(optimizer, variables, &weight_gradients(loss, variables));
}

fn handles_of(weights: &[impl Weight]) -> Vec<Handle> {
    weights.iter().map(|weight| weight.handle()).collect()
}
