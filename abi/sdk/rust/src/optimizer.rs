use crate::json::Json;
use crate::options::configured;
use crate::{Component, OptionValue, Options, Record, Tensor, Variable, merge_call, raw};

pub(crate) const EVALUATION_HOOK: &str = "evaluation_weights";

/// An update rule for one variable, with the options that the job gives that variable.
///
/// It runs in the cross-replica context, on a gradient that is already summed over the replicas,
/// accumulated, unscaled and clipped.
pub trait Optimizer: Options {
    /// Takes one step. `rate` is the learning rate, a float32 scalar.
    fn update(&self, w: Variable, grad: Tensor, rate: Tensor);

    /// Takes one step for a gradient that touches only some rows. By default it reads as dense.
    fn update_sparse(&self, w: Variable, grad: Sparse, rate: Tensor) {
        self.update(w, grad.dense, rate);
    }

    /// What evaluation and the saved model use in place of `w`, if anything. It cannot write.
    fn evaluation_weight(&self, _w: Variable) -> Option<Tensor> {
        None
    }
}

/// An optimizer that needs all variables at once, for a global norm or shared state.
pub trait JointOptimizer: Options {
    /// Takes one step, under the same conditions as [`Optimizer::update`].
    fn update_all(&self, targets: &[Target<Self>]);

    /// What evaluation and the saved model use in place of `w`, if anything. It cannot write.
    fn evaluation_weight(&self, _w: Variable) -> Option<Tensor> {
        None
    }
}

/// A gradient of some rows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sparse {
    /// Distinct row numbers, padded with ones that gathers read as zeros and scatters ignore.
    pub indices: Tensor,
    /// A row for each index.
    pub values: Tensor,
    /// The same gradient with zeros in the other rows. It costs nothing unless it is used.
    pub dense: Tensor,
}

/// A variable to train, with its reduced gradient.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Target<T> {
    /// The variable.
    pub variable: Variable,
    /// Its name, such as `dense/kernel`.
    pub name: String,
    /// The collections that it belongs to.
    pub collections: Vec<String>,
    /// Its gradient.
    pub grad: Tensor,
    /// The same gradient by rows, if it is sparse.
    pub sparse: Option<Sparse>,
    /// Its learning rate, a float32 scalar.
    pub rate: Tensor,
    /// The optimizer's options, with those that the job's groups set for this variable.
    pub options: T,
}

impl Component {
    /// An optimizer that updates each variable by itself.
    pub fn optimizer<T: Optimizer>(name: &'static str) -> Self {
        let update = |call| {
            with_targets(call, |targets: &[Target<T>]| {
                for target in targets {
                    let Target {
                        variable,
                        grad,
                        rate,
                        ..
                    } = *target;
                    match target.sparse {
                        Some(sparse) => target.options.update_sparse(variable, sparse, rate),
                        None => target.options.update(variable, grad, rate),
                    }
                }
            });
        };
        Self::updating::<T>(name, update, |call| {
            put_evaluation_weights(call, T::evaluation_weight)
        })
    }

    /// An optimizer that updates all variables in one call.
    pub fn joint_optimizer<T: JointOptimizer>(name: &'static str) -> Self {
        Self::updating::<T>(
            name,
            |call| with_targets(call, |targets| configured::<T>(call).update_all(targets)),
            |call| put_evaluation_weights(call, T::evaluation_weight),
        )
    }

    /// Rust cannot tell which default methods a type overrides, so every optimizer asks for sparse
    /// gradients and for the evaluation hook. The defaults behave as if it had not.
    fn updating<T: Options>(name: &'static str, update: fn(Record), evaluate: fn(Record)) -> Self {
        Self::new::<T>(
            name,
            "optimizer",
            vec![("update", update), (EVALUATION_HOOK, evaluate)],
        )
        .with("sparse", Json::Bool(true))
        .with("hooks", Json::texts(&[EVALUATION_HOOK]))
    }
}

fn with_targets<T: Options>(call: Record, update: impl FnOnce(&[Target<T>])) {
    merge_call((), || {
        raw::reduce_gradients();
        let records = call.handles("variables", Record);
        update(&records.into_iter().map(target).collect::<Vec<_>>());
    });
}

fn target<T: Options>(record: Record) -> Target<T> {
    let tensor = |key| Tensor(record.handle(key));
    Target {
        variable: Variable(record.handle("variable")),
        name: record.string("name", 0),
        collections: OptionValue::read(record, "collections"),
        grad: tensor("gradient"),
        sparse: record.has("indices").then(|| Sparse {
            indices: tensor("indices"),
            values: tensor("values"),
            dense: tensor("gradient"),
        }),
        rate: tensor("learning_rate"),
        options: configured(record),
    }
}

pub(crate) fn put_evaluation_weights<T: Options>(
    call: Record,
    weight: fn(&T, Variable) -> Option<Tensor>,
) {
    for record in call.handles("variables", Record) {
        let variable = Variable(record.handle("variable"));
        record.with("evaluation_weight", weight(&configured(record), variable));
    }
}
