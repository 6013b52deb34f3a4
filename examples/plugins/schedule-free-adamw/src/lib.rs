//! The optimizer of "The Road Less Scheduled" (Defazio et al., 2024).
//!
//! AdamW without momentum moves a sequence z, of which x is a weighted average. Gradients are taken
//! at y = (1 - beta_1) z + beta_1 x, so the variable holds y, and x is its evaluation weight. The
//! moving statistics of a batch norm are therefore gathered at y, not at x.

use trainhost::{Component, DType, Initializer, Optimizer, Tensor, Variable};

trainhost::export!(
    Component::optimizer::<ScheduleFree>("schedule_free_adamw").learning_rate(0.0025)
);

trainhost::options! {
    /// AdamW that averages its iterates in place of decaying the learning rate.
    struct ScheduleFree {
        /// The average's share of the point where gradients are taken.
        #[option(above = 0, max = 1)]
        beta_1: f64 = 0.9,
        /// How much of the mean squared gradient each step keeps.
        #[option(min = 0, below = 1)]
        beta_2: f64 = 0.999,
        /// Added to the root of the latter.
        #[option(above = 0)]
        epsilon: f64 = 1e-8,
        /// Decoupled weight decay, taken at y.
        #[option(min = 0)]
        weight_decay: f64 = 0.0,
        /// The number of steps over which the learning rate rises to its value.
        #[option(min = 0)]
        warmup_steps: usize = 0,
    }
}

impl Optimizer for ScheduleFree {
    fn update(&self, y: Variable, g: Tensor, rate: Tensor) {
        let (x, z) = (self.x(y), z(y));
        let t = trainhost::step().cast(DType::Float32) + 1.0;
        let rate = rate * (t / self.warmup_steps.max(1) as f64).minimum(1.0);

        let v = y
            .slot("v", Initializer::Zeros)
            .move_toward(g.square(), 1.0 - self.beta_2);
        let v = v / (1.0 - Tensor::from(self.beta_2).pow(t));
        let z = z.assign_sub(rate * (g / (v.sqrt() + self.epsilon) + self.weight_decay * y.read()));

        // Each z weighs in the average by its squared rate. A schedule may start at a rate of 0.
        let total = y
            .slot_shaped("weight_sum", Initializer::Zeros, &[])
            .assign_add(rate.square());
        let c = total.greater(0.0).select(rate.square() / total, 0.0);
        y.assign(z.lerp(x.lerp(z, c), self.beta_1));
    }

    fn evaluation_weight(&self, y: Variable) -> Option<Tensor> {
        Some(self.x(y))
    }
}

impl ScheduleFree {
    /// x follows from y and z, and so needs no slot.
    fn x(&self, y: Variable) -> Tensor {
        z(y).read().lerp(y.read(), 1.0 / self.beta_1)
    }
}

fn z(y: Variable) -> Variable {
    y.slot("z", Initializer::From(y.read()))
}
