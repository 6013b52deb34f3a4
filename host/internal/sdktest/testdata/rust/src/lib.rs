//! Uses every part of the SDK that the examples leave out.

mod exported;
mod research;
mod tallies;
mod tensors;
mod training;
mod wrappers;

use trainhost::{
    Aggregation, Component, Initializer, Input, IntsOrWord, Layer, Task, Tensor, Variable,
};

trainhost::export!(
    Component::architecture::<exported::Exported>("exported", &[(Task::CausalLm, "Exported")])
        .gguf::<exported::Exported>(),
    Component::layer::<Echo>("echo"),
    Component::layer::<Panics>("panics"),
    Component::layer::<tensors::Ops>("ops"),
    Component::layer::<tensors::Variables>("variables"),
    Component::layer::<tensors::Scopes>("scopes"),
    Component::layer::<wrappers::Wrappers>("wrappers"),
    Component::layer::<training::Power>("power").variables(&["w"]),
    Component::multi_layer::<training::Fork>("fork")
        .input(Input::any("x").shape(&[2]).range(-1..=1).variadic())
        .outputs(&["rounded", "twice"])
        .surrogate_gradient(),
    Component::loss::<training::Dot>("dot"),
    Component::unsupervised_loss::<training::Energy>("energy"),
    Component::unsupervised_metric::<training::Energy>("mean_sum"),
    Component::tally_metric::<tallies::Peak>("peak").better("lower"),
    Component::unsupervised_tally_metric::<tallies::Largest>("largest"),
    Component::metric::<training::Dot>("mean_dot"),
    Component::optimizer::<training::RowsOnly>("rows_only").lazy_sparse(),
    Component::joint_optimizer::<training::Normalized>("normalized").learning_rate(0.5),
    Component::layer::<research::Loops>("loops").random_inference(),
    Component::layer::<research::Algebra>("algebra"),
    Component::layer::<research::Padding>("padding"),
    Component::layer::<research::Plots>("plots"),
    Component::multi_layer::<research::Outer>("outer").outputs(&["output", "extra"]),
    Component::method::<research::Tour>("tour")
        .own_loss()
        .example_job("{train: {batch_size: 4}}"),
    training::POWER,
);

/// Leaves a value in a variable, where the test can read it.
fn keep(name: &str, value: Tensor) {
    let variable = Variable::builder(name, Initializer::Zeros, &value.shape());
    variable
        .untrainable()
        .aggregation(Aggregation::OnlyFirstReplica)
        .create()
        .assign(value);
}

trainhost::options! {
    struct Bounds {
        low: f64 = -1.5,
        high: Option<f64>,
    }
}

trainhost::options! {
    /// Fails with its "options",
    /// all of them.
    struct Echo {
        /// A \ count.
        #[option(min = 1, max = 9, example = 3)]
        count: usize,
        #[option(choices = ["a", "b"])]
        r#in: String = "a".into(),
        #[option(choices = ["same"])]
        padding: IntsOrWord = IntsOrWord::Word("same".into()),
        sizes: Vec<usize> = vec![1, 2],
        rates: Option<Vec<f64>>,
        tags: Vec<String> = vec![],
        bounds: Bounds,
    }
}

impl Layer for Echo {
    fn forward(&self, _x: Tensor) -> Tensor {
        let Self {
            count,
            r#in,
            padding,
            sizes,
            rates,
            tags,
            bounds: Bounds { low, high },
        } = self;
        trainhost::fail!("{count} {in} {padding:?} {sizes:?} {rates:?} {tags:?} {low} {high:?}")
    }
}

trainhost::options!(
    struct Panics;
);

impl Layer for Panics {
    fn forward(&self, x: Tensor) -> Tensor {
        x.reshape(&[x.shape()[7]])
    }
}
