use trainhost::{
    DType, Initializer, JointOptimizer, Kernel, KernelCall, Layer, Loss, Metric, MultiLayer,
    Optimizer, Sparse, Target, Tensor, UnsupervisedLoss, UnsupervisedMetric, Variable,
};

pub const POWER: Kernel = Kernel::new("power", |call| {
    let (x, n) = operands(call);
    call.outputs[0].write(&x.iter().map(|x| x.powi(n)).collect::<Vec<_>>());
})
.with_gradient(|call| {
    let (x, n) = operands(call);
    let (y, dy) = (
        call.results[0].read::<f32>(),
        call.result_gradients[0].read::<f32>(),
    );
    call.outputs[0].write(
        &(0..x.len())
            .map(|i| dy[i] * n as f32 * y[i] / x[i])
            .collect::<Vec<_>>(),
    );
});

fn operands(call: &KernelCall) -> (Vec<f32>, i32) {
    (call.inputs[0].read(), (call.attributes[0] as i8).into())
}

trainhost::options! {
    pub struct Power {
        n: i64 = 3,
        integers: bool = false,
    }
}

impl Layer for Power {
    fn forward(&self, x: Tensor) -> Tensor {
        let w = Variable::builder("w", Initializer::Ones, &[])
            .collections(&["mine"])
            .create();
        let dtype = if self.integers {
            DType::Int32
        } else {
            DType::Float32
        };
        POWER.apply(
            (x * w.read()).cast(dtype),
            &[(DType::Float32, &x.shape())],
            &[self.n as u8],
        )[0]
    }
}

trainhost::options!(
    pub struct Fork;
);

impl MultiLayer for Fork {
    fn forward(&self, inputs: &[Tensor]) -> Vec<Tensor> {
        let (x, w) = (
            inputs[0],
            trainhost::weight("w", Initializer::Constant(1.4), &[]),
        );
        let rounded =
            trainhost::custom_gradient([x, w], (x * w).round(), |dy| (None, (dy * x).sum_all()));
        vec![rounded, 2.0 * x]
    }
}

trainhost::options!(
    pub struct Energy;
);

impl UnsupervisedLoss for Energy {
    fn loss(&self, predictions: Tensor) -> Tensor {
        predictions.square().sum(&[-1])
    }
}

impl UnsupervisedMetric for Energy {
    fn measure(&self, predictions: Tensor) -> (Tensor, Tensor) {
        (predictions.sum_all(), trainhost::local_rows())
    }
}

trainhost::options!(
    pub struct Dot;
);

impl Loss for Dot {
    fn loss(&self, predictions: Tensor, labels: Tensor) -> Tensor {
        (predictions * labels).sum(&[-1])
    }
}

impl Metric for Dot {
    fn measure(&self, predictions: Tensor, labels: Tensor) -> (Tensor, Tensor) {
        (
            self.loss(predictions, labels).sum_all(),
            trainhost::local_rows().cast(DType::Float32),
        )
    }
}

trainhost::options!(
    pub struct RowsOnly;
);

impl Optimizer for RowsOnly {
    fn update(&self, w: Variable, _grad: Tensor, _rate: Tensor) {
        w.assign(-1.0);
    }

    fn update_sparse(&self, w: Variable, grad: Sparse, rate: Tensor) {
        w.scatter_sub(grad.indices, rate * grad.values);
    }
}

trainhost::options! {
    pub struct Normalized {
        boost: f64 = 1.0,
    }
}

impl JointOptimizer for Normalized {
    fn update_all(&self, targets: &[Target<Self>]) {
        let norm = targets
            .iter()
            .fold(Tensor::from(0.0), |sum, t| sum + t.grad.abs().sum_all());
        for t in targets {
            assert!(
                t.name.ends_with("/w") && t.collections.contains(&"mine".into()),
                "{t:?}"
            );
            t.variable
                .assign_sub(t.options.boost * t.rate * t.grad / norm);
        }
    }

    fn evaluation_weight(&self, w: Variable) -> Option<Tensor> {
        Some(w.read() + 100.0)
    }
}
