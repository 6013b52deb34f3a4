//! SOAP (Vyas et al., 2024): Adam, run in the eigenbasis of Shampoo's two covariances.
//!
//! Each basis follows its covariance by a step of the QR iteration, in a branch that runs only
//! every few updates.

use trainhost::Initializer::{From, Zeros};
use trainhost::{Component, DType, Optimizer, REST, Tensor, Variable, cond};

trainhost::export!(Component::optimizer::<Soap>("soap").learning_rate(3e-3));

trainhost::options! {
    /// Runs Adam in the eigenbasis of each gradient's rows and columns.
    struct Soap {
        /// How much of the mean gradient each step keeps.
        #[option(min = 0, below = 1)]
        beta_1: f64 = 0.95,
        /// How much of the mean squared gradient, and of the covariances, each step keeps.
        #[option(min = 0, below = 1)]
        beta_2: f64 = 0.95,
        /// Added to the root of the mean squared gradient.
        #[option(above = 0, example = 1e-3)]
        epsilon: f64 = 1e-8,
        /// The number of steps for which a basis is kept.
        #[option(min = 1, example = 2)]
        update_every: usize = 10,
        /// A longer side is not rotated.
        max_side: usize = 1024,
    }
}

impl Optimizer for Soap {
    fn update(&self, w: Variable, grad: Tensor, rate: Tensor) {
        let g = grad.reshape(&[REST, grad.shape().pop().unwrap_or(1)]);
        let left = self.basis(w, "left", g);
        let right = self.basis(w, "right", transpose(g));
        let into_basis = |x| product(left.map(transpose), x, right);

        let t = trainhost::step().cast(DType::Float32) + 1.0;
        let average = |name, x: Tensor, beta: f64| {
            let slot = w.slot_shaped(name, Zeros, &x.shape());
            slot.move_toward(x, 1.0 - beta) / (1.0 - Tensor::from(beta).pow(t))
        };
        // The mean is kept unrotated, so that it stays right when a basis turns.
        let m = into_basis(average("m", g, self.beta_1));
        let v = average("v", into_basis(g).square(), self.beta_2);
        let step = product(left, m / (v.sqrt() + self.epsilon), right.map(transpose));
        w.assign_sub(rate * step.reshape(&w.shape()));
    }
}

impl Soap {
    /// The eigenvectors, as columns, of the moving average of g g'. Vectors and long sides have none.
    fn basis(&self, w: Variable, side: &str, g: Tensor) -> Option<Tensor> {
        let n = g.dim(0);
        if w.rank() < 2 || n > self.max_side {
            return None;
        }
        let slot = w.slot_shaped(side, Zeros, &[n, n]);
        let covariance = slot.move_toward(g.matmul_t(g), 1.0 - self.beta_2);
        let identity = Tensor::iota(n).one_hot(n);
        let basis = w.slot_shaped(&format!("{side}_basis"), From(identity), &[n, n]);
        let refresh = || {
            // The shift changes no eigenvector, and keeps rounding from choosing those of eigenvalue 0.
            let shifted = covariance + 0.01 * covariance.max_all() * identity;
            basis.assign(shifted.matmul(basis.read()).qr().0);
        };
        let is_due = (trainhost::step() % self.update_every as f64).equal(0.0);
        cond(is_due, refresh, || ());
        Some(basis.read())
    }
}

/// `left x right`, where `None` stands for the identity.
fn product(left: Option<Tensor>, x: Tensor, right: Option<Tensor>) -> Tensor {
    let x = left.map_or(x, |left| left.matmul(x));
    right.map_or(x, |right| x.matmul(right))
}

fn transpose(x: Tensor) -> Tensor {
    x.transpose(&[1, 0])
}
