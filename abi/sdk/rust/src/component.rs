use std::ops::RangeInclusive;

use crate::json::Json;
use crate::module::Hook;
use crate::options::configured;
use crate::{OptionValue, Options, Record, Tensor};

/// Maps one tensor to another.
pub trait Layer: Options {
    /// The first axis of `x` is the batch, and may be empty. Weights are float32: cast them to
    /// `x.dtype()`, and the layer works under mixed precision.
    fn forward(&self, x: Tensor) -> Tensor;
}

/// A layer with the [inputs](Component::input) and [outputs](Component::outputs) that it declares.
pub trait MultiLayer: Options {
    /// Returns a tensor for each declared output.
    fn forward(&self, inputs: &[Tensor]) -> Vec<Tensor>;
}

/// What training minimizes.
pub trait Loss: Options {
    /// Returns a loss for each row, or for each position of each row. The host reduces them.
    fn loss(&self, predictions: Tensor, labels: Tensor) -> Tensor;
}

/// A [`Loss`] of the predictions alone. It takes no target, so a job with it needs no labels.
pub trait UnsupervisedLoss: Options {
    /// Returns a loss for each row, or for each position of each row. The host reduces them.
    fn loss(&self, predictions: Tensor) -> Tensor;
}

/// What an evaluation reports.
pub trait Metric: Options {
    /// Returns two scalars, a sum and a count. The host totals each over the data, and divides.
    fn measure(&self, predictions: Tensor, labels: Tensor) -> (Tensor, Tensor);
}

/// A [`Metric`] of the predictions alone.
pub trait UnsupervisedMetric: Options {
    /// Returns two scalars, a sum and a count. The host totals each over the data, and divides.
    fn measure(&self, predictions: Tensor) -> (Tensor, Tensor);
}

pub(crate) type Hooks = Vec<(&'static str, fn(Record))>;

/// A layer, loss, metric, optimizer, method or architecture under the name that jobs know it by,
/// for [`export!`](crate::export).
#[must_use]
pub struct Component {
    name: &'static str,
    pub(crate) hooks: Hooks,
    /// Lazy, because every call rebuilds the list of exports, and kernels are called at every step.
    options: fn() -> Vec<Json>,
    inputs: Vec<Json>,
    unsupervised: bool,
    described: Vec<(&'static str, Json)>,
}

impl Component {
    /// A layer with one input and one output.
    pub fn layer<T: Layer>(name: &'static str) -> Self {
        Self::forward::<T>(name, "layer", |call| {
            call.with("outputs", configured::<T>(call).forward(inputs(call)[0]));
        })
    }

    /// A layer with several inputs or outputs.
    pub fn multi_layer<T: MultiLayer>(name: &'static str) -> Self {
        Self::forward::<T>(name, "layer", |call| {
            call.with("outputs", configured::<T>(call).forward(&inputs(call)));
        })
    }

    /// A loss.
    pub fn loss<T: Loss>(name: &'static str) -> Self {
        Self::forward::<T>(name, "loss", |call| {
            let (predictions, labels) = predictions_and_labels(call);
            call.with("outputs", configured::<T>(call).loss(predictions, labels));
        })
    }

    /// A loss that takes no target.
    pub fn unsupervised_loss<T: UnsupervisedLoss>(name: &'static str) -> Self {
        Self::without_target::<T>(name, "loss", |call| {
            call.with("outputs", configured::<T>(call).loss(inputs(call)[0]));
        })
    }

    /// A metric.
    pub fn metric<T: Metric>(name: &'static str) -> Self {
        Self::forward::<T>(name, "metric", |call| {
            let (predictions, labels) = predictions_and_labels(call);
            let (sum, count) = configured::<T>(call).measure(predictions, labels);
            call.with("outputs", [sum, count]);
        })
    }

    /// A metric that takes no target.
    pub fn unsupervised_metric<T: UnsupervisedMetric>(name: &'static str) -> Self {
        Self::without_target::<T>(name, "metric", |call| {
            let (sum, count) = configured::<T>(call).measure(inputs(call)[0]);
            call.with("outputs", [sum, count]);
        })
    }

    /// Declares the next input. With none, a layer or an unsupervised component takes one float
    /// tensor, and another loss or metric takes float predictions and labels of one shape.
    pub fn input(mut self, input: Input) -> Self {
        self.inputs.push(Json::Object(input.0));
        self
    }

    /// Names the results of a layer that has several.
    pub fn outputs(self, names: &[&str]) -> Self {
        self.with("outputs", Json::texts(names))
    }

    /// Names the variables that a layer may create, so that a job can configure them.
    pub fn variables(self, names: &[&str]) -> Self {
        self.with("variables", Json::texts(names))
    }

    /// Says whether a `"higher"` or a `"lower"` value of a metric is better, for early stopping.
    pub fn better(self, way: &str) -> Self {
        self.with("better", Json::text(way))
    }

    /// Declares that a row's result depends on the other rows of its replica, as in batch norm.
    pub fn per_replica_statistics(self) -> Self {
        self.with("per_replica_statistics", Json::Bool(true))
    }

    /// Declares a gradient that is not the derivative, on purpose.
    pub fn surrogate_gradient(self) -> Self {
        self.with("surrogate_gradient", Json::Bool(true))
    }

    /// Declares that it draws random numbers in inference on purpose, as Monte Carlo dropout does.
    pub fn random_inference(self) -> Self {
        self.with("random_inference", Json::Bool(true))
    }

    /// Declares a sparse rule that, on purpose, skips the rows without a gradient, as in lazy Adam.
    pub fn lazy_sparse(self) -> Self {
        self.with("lazy_sparse", Json::Bool(true))
    }

    /// Sets an optimizer's default rate.
    pub fn learning_rate(self, rate: f64) -> Self {
        self.with("learning_rate", Json::Float(rate))
    }

    pub(crate) fn new<T: Options>(name: &'static str, kind: &str, hooks: Hooks) -> Self {
        let described = vec![
            ("name", Json::text(name)),
            ("kind", Json::text(kind)),
            ("doc", Json::text(T::DOC)),
        ];
        Self {
            name,
            hooks,
            options: T::describe,
            inputs: Vec::new(),
            unsupervised: false,
            described,
        }
    }

    fn forward<T: Options>(name: &'static str, kind: &str, hook: fn(Record)) -> Self {
        Self::new::<T>(name, kind, vec![("forward", hook)])
    }

    fn without_target<T: Options>(name: &'static str, kind: &str, hook: fn(Record)) -> Self {
        Self::forward::<T>(name, kind, hook).unsupervised()
    }

    pub(crate) fn unsupervised(mut self) -> Self {
        self.unsupervised = true;
        self
    }

    pub(crate) fn with(mut self, key: &'static str, value: Json) -> Self {
        self.described.push((key, value));
        self
    }

    pub(crate) fn describe(mut self) -> Json {
        if self.unsupervised && self.inputs.is_empty() {
            self = self.input(Input::float("predictions"));
        }
        self.described
            .push(("options", Json::List((self.options)())));
        self.described.push(("inputs", Json::List(self.inputs)));
        Json::Object(self.described)
    }

    pub(crate) fn hook(&self, component: &str, hook: &str) -> Option<Hook> {
        let (_, trace) = self.hooks.iter().find(|(name, _)| *name == hook)?;
        (self.name == component).then_some(Hook::Trace(*trace))
    }
}

pub(crate) fn inputs(call: Record) -> Vec<Tensor> {
    call.handles("inputs", Tensor)
}

fn predictions_and_labels(call: Record) -> (Tensor, Tensor) {
    let [predictions, labels] = inputs(call)[..] else {
        crate::fail("it has one input, so export it with unsupervised_loss or unsupervised_metric")
    };
    (predictions, labels)
}

/// Describes a tensor that a component takes. `trainhost plugin test` makes its examples from it.
#[must_use]
pub struct Input(Vec<(&'static str, Json)>);

impl Input {
    /// An input of floats.
    pub fn float(name: &str) -> Self {
        Self::new(name, "float")
    }

    /// An input of integers.
    pub fn int(name: &str) -> Self {
        Self::new(name, "int")
    }

    /// An input of any dtype.
    pub fn any(name: &str) -> Self {
        Self::new(name, "any")
    }

    /// Gives an example of one row's shape, without the batch axis.
    pub fn shape(self, row: &[usize]) -> Self {
        self.with("shape", row.to_vec().to_json())
    }

    /// Bounds the values of examples.
    pub fn range<T: Into<f64>>(self, values: RangeInclusive<T>) -> Self {
        let (min, max) = values.into_inner();
        self.with("min", Json::Float(min.into()))
            .with("max", Json::Float(max.into()))
    }

    /// Lets the last input repeat.
    pub fn variadic(self) -> Self {
        self.with("variadic", Json::Bool(true))
    }

    /// Lets this input, and those after it, be left out.
    pub fn optional(self) -> Self {
        self.with("optional", Json::Bool(true))
    }

    fn new(name: &str, dtype: &str) -> Self {
        Self(vec![
            ("name", Json::text(name)),
            ("dtype", Json::text(dtype)),
        ])
    }

    fn with(mut self, key: &'static str, value: Json) -> Self {
        self.0.push((key, value));
        self
    }
}
