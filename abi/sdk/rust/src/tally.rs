use crate::call::current;
use crate::component::inputs;
use crate::json::Json;
use crate::options::configured;
use crate::{Component, Options, Record, Tensor};

/// A metric that is no ratio of two sums, such as F1 or the area under a curve.
pub trait TallyMetric: Options {
    /// Says what to remember of one replica's rows. The bool `mask` has the labels' shape, and is
    /// false where a label is ignored or padding and must not count.
    fn tally(&self, predictions: Tensor, labels: Tensor, mask: Tensor) -> Tally;

    /// Turns the tally of all the data into a scalar, which is NaN where the metric is undefined.
    /// Its totals are all floats. The host computes it once an evaluation, in float64.
    fn result(&self, tally: Tally) -> Tensor;
}

/// A [`TallyMetric`] of the predictions alone.
pub trait UnsupervisedTallyMetric: Options {
    /// Says what to remember of one replica's rows.
    fn tally(&self, predictions: Tensor) -> Tally;

    /// As [`TallyMetric::result`].
    fn result(&self, tally: Tally) -> Tensor;
}

/// What a metric remembers.
#[derive(Clone, Default)]
pub struct Tally {
    /// Summed over all batches and replicas, so their shapes cannot depend on the rows. Count in
    /// int32, which is exact.
    pub totals: Vec<Tensor>,
    /// Joined along their first axis, which is the batch, in the order of the data.
    pub rows: Vec<Tensor>,
}

impl Tally {
    fn read(call: Record) -> Self {
        Self {
            totals: call.handles("totals", Tensor),
            rows: call.handles("rows", Tensor),
        }
    }

    fn write(self, call: Record) {
        call.with("totals", self.totals).with("rows", self.rows);
    }
}

impl Component {
    /// A metric that tallies.
    pub fn tally_metric<T: TallyMetric>(name: &'static str) -> Self {
        let tally = |call| {
            let [predictions, labels] = inputs(call)[..] else {
                crate::fail("it has one input, so export it with unsupervised_tally_metric")
            };
            let mask = Tensor(call.handle("mask"));
            let metric = configured::<T>(call);
            metric.tally(predictions, labels, mask).write(call);
        };
        Self::tallying::<T>(name, tally, |call| {
            call.with("outputs", configured::<T>(call).result(Tally::read(call)));
        })
    }

    /// A metric that tallies, and takes no target.
    pub fn unsupervised_tally_metric<T: UnsupervisedTallyMetric>(name: &'static str) -> Self {
        let tally = |call| configured::<T>(call).tally(inputs(call)[0]).write(call);
        Self::tallying::<T>(name, tally, |call| {
            call.with("outputs", configured::<T>(call).result(Tally::read(call)));
        })
        .unsupervised()
    }

    fn tallying<T: Options>(name: &'static str, tally: fn(Record), result: fn(Record)) -> Self {
        Self::new::<T>(name, "metric", vec![("tally", tally), ("result", result)])
            .with("tally", Json::Bool(true))
            .with("requires", Json::texts(&["tally"]))
    }
}

/// What a [`TallyMetric`]'s labels stand for: `class_numbers`, `one_hot`, `binary`,
/// `probabilities`, or the `values` of a regression.
pub fn label_kind() -> String {
    current().string("label_kind", 0)
}

/// What turns a [`TallyMetric`]'s predictions into probabilities: `sigmoid`, `softmax`, or nothing.
pub fn activation() -> String {
    current().string("activation", 0)
}

/// The class that a [`TallyMetric`] of one class should take by default: the rarest of named
/// classes, or else 1.
pub fn positive_class() -> usize {
    current().int("positive_class") as usize
}

/// Says, in [`TallyMetric::tally`], that the result is that of one class. The run then tells the
/// user which.
pub fn name_class(class: usize) {
    current().with("class", class as i64);
}
