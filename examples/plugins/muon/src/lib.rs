//! Muon (Jordan et al., 2024), scaled as in "Muon is Scalable for LLM Training" (Liu et al., 2025),
//! so that it shares a learning rate and a weight decay with the AdamW that trains the vectors.

use trainhost::Initializer::Zeros;
use trainhost::{Component, DType, Optimizer, REST, Tensor, Variable};

trainhost::export!(Component::optimizer::<Muon>("muon").learning_rate(1e-3));

trainhost::options! {
    /// Steps along the orthogonalized momentum of matrices and kernels, and by AdamW elsewhere.
    struct Muon {
        /// How much of the momentum each step keeps.
        #[option(min = 0, below = 1)]
        momentum: f64 = 0.95,
        /// Whether to orthogonalize the next momentum instead.
        nesterov: bool = true,
        /// The number of Newton-Schulz iterations.
        #[option(min = 1, max = 100)]
        ns_steps: usize = 5,
        /// Decoupled weight decay.
        #[option(min = 0)]
        weight_decay: f64 = 0.0,
        /// Turn it off in a group to train embeddings and the last layer by AdamW too.
        orthogonalize: bool = true,
        /// How much of the mean gradient each AdamW step keeps.
        #[option(min = 0, below = 1)]
        beta_1: f64 = 0.9,
        /// How much of the mean squared gradient each AdamW step keeps.
        #[option(min = 0, below = 1)]
        beta_2: f64 = 0.95,
        /// Added to the denominators.
        #[option(above = 0)]
        epsilon: f64 = 1e-7,
    }
}

impl Optimizer for Muon {
    fn update(&self, w: Variable, g: Tensor, rate: Tensor) {
        let is_matrix = w.rank() >= 2 && 1 < w.dim(-1) && w.dim(-1) < w.size();
        let update = if self.orthogonalize && is_matrix {
            self.muon(w, g)
        } else {
            self.adam(w, g)
        };
        w.assign_sub(rate * (update + self.weight_decay * w.read()));
    }
}

impl Muon {
    fn muon(&self, w: Variable, g: Tensor) -> Tensor {
        let mut m = w
            .slot("momentum", Zeros)
            .move_toward(g, 1.0 - self.momentum);
        if self.nesterov {
            m = g.lerp(m, self.momentum);
        }
        // A convolution's [height, width, in, out] becomes [height * width * in, out].
        let matrix = m.reshape(&[REST, w.dim(-1)]);
        let (rows, columns) = (matrix.dim(0), matrix.dim(1));
        // Iterating on the wide side keeps x x^T small.
        let orthogonal = if rows > columns {
            self.newton_schulz(matrix.transpose(&[1, 0]))
                .transpose(&[1, 0])
        } else {
            self.newton_schulz(matrix)
        };
        // This gives the update the root mean square that AdamW's usually has.
        0.2 * (rows.max(columns) as f64).sqrt() * orthogonal.reshape(&w.shape())
    }

    /// Takes the singular values of a matrix to about 1, and keeps its singular vectors.
    fn newton_schulz(&self, matrix: Tensor) -> Tensor {
        let (a, b, c) = (3.4445, -4.7750, 2.0315);
        let mut x = matrix / (matrix.square().sum_all().sqrt() + self.epsilon);
        for _ in 0..self.ns_steps {
            let gram = x.matmul_t(x);
            x = a * x + (b * gram + c * gram.matmul(gram)).matmul(x);
        }
        x
    }

    fn adam(&self, w: Variable, g: Tensor) -> Tensor {
        let t = trainhost::step().cast(DType::Float32) + 1.0;
        let average = |name, value, beta: f64| {
            w.slot(name, Zeros).move_toward(value, 1.0 - beta) / (1.0 - Tensor::from(beta).pow(t))
        };
        average("m", g, self.beta_1) / (average("v", g.square(), self.beta_2).sqrt() + self.epsilon)
    }
}
