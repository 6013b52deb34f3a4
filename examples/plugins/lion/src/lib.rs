//! The optimizer of "Symbolic Discovery of Optimization Algorithms" (Chen et al., 2023).

use trainhost::{Component, Initializer, Optimizer, Tensor, Variable};

trainhost::export!(Component::optimizer::<Lion>("lion").learning_rate(1e-4));

trainhost::options! {
    /// Steps by the sign of an interpolation between the momentum and the gradient.
    struct Lion {
        /// The momentum's share of the update.
        #[option(min = 0, below = 1)]
        beta_1: f64 = 0.9,
        /// How much of the momentum each step keeps.
        #[option(min = 0, below = 1)]
        beta_2: f64 = 0.99,
        /// Decoupled weight decay.
        #[option(min = 0)]
        weight_decay: f64 = 0.0,
    }
}

impl Optimizer for Lion {
    fn update(&self, w: Variable, g: Tensor, rate: Tensor) {
        let momentum = w.slot("momentum", Initializer::Zeros);
        let m = momentum.read();
        let update = (self.beta_1 * m + (1.0 - self.beta_1) * g).sign();
        w.assign_sub(rate * (update + self.weight_decay * w.read()));
        momentum.assign(self.beta_2 * m + (1.0 - self.beta_2) * g);
    }
}
