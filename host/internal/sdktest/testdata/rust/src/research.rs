//! The twin of ../../go/research.go.

use trainhost::{
    CumsumOptions, DType, Initializer, InnerLayer, Layer, Method, ModelCall, MultiLayer,
    ScanOptions, Tensor, Variable, batch_mean, column, column_mask, gradients, scan, scan_with,
    weight_gradients,
};

use crate::keep;

fn vector(values: &[f64]) -> Tensor {
    Tensor::from_values(DType::Float32, values, &[values.len()])
}

fn number(value: f64) -> Tensor {
    Tensor::fill(DType::Float32, value, &[])
}

trainhost::options!(
    pub struct Loops;
);

impl Layer for Loops {
    fn forward(&self, x: Tensor) -> Tensor {
        let xs = vector(&[1.0, 2.0, 4.0]);
        let first = (number(0.0), None::<Tensor>, number(1.0));
        let ((total, _, product), running) = scan(first, xs, |(total, absent, product), x| {
            assert!(absent.is_none());
            ((total + x, absent, product * x), total + x)
        });
        keep("total", total);
        keep("running", running);
        let backwards = ScanOptions {
            reverse: true,
            ..Default::default()
        };
        let add = |total: Tensor, x: Tensor| (total + x, total + x);
        keep("reversed", scan_with(number(0.0), xs, backwards, add).1);
        let count = |total: Tensor, turn: Tensor| total + turn.cast(DType::Float32);
        keep("turns", trainhost::repeat(4, number(0.0), count));
        for (name, max_turns) in [("halved", 100), ("bounded", 2)] {
            let last =
                trainhost::while_loop(number(20.0), max_turns, |x| x.greater(3.0), |x| x / 2.0);
            keep(name, last);
        }
        let gradient = gradients(product, xs);
        keep("gradient", gradient);
        keep("second", gradients(gradient, xs));
        keep("step", trainhost::global_step());
        x
    }
}

trainhost::options!(
    pub struct Algebra;
);

impl Layer for Algebra {
    fn forward(&self, x: Tensor) -> Tensor {
        let xs = vector(&[1.0, 4.0, 2.0]);
        let m = vector(&[2.0, 1.0, 1.0, 2.0]).reshape(&[2, 2]);
        let (largest, positions) = xs.top_k(2, 0);
        keep("largest", largest);
        keep("positions", positions);
        keep("eigenvalues", m.eigh().0);
        let backwards = CumsumOptions {
            reverse: true,
            ..Default::default()
        };
        keep("suffixes", xs.cumsum_with(0, backwards));
        keep(
            "window",
            xs.dynamic_slice(Tensor::fill(DType::Int32, 1.0, &[]), 0, 2),
        );
        let w = trainhost::weight("inner/w", Initializer::Orthogonal(2.0), &[2, 2]);
        keep("gram", Tensor::einsum("ik,jk->ij", [w, w]));
        x
    }
}

trainhost::options!(
    pub struct Padding;
);

impl Layer for Padding {
    fn forward(&self, x: Tensor) -> Tensor {
        let m = vector(&[1.0, 2.0, 3.0, 4.0]).reshape(&[1, 2, 2]);
        let real = vector(&[1.0, 0.0]).reshape(&[1, 2]).cast(DType::Bool);
        let (values, mask) = (-m.with_mask(real)).split_mask();
        keep("filled", values.fill_masked(mask, 9.0));
        keep("unmasked", values.fill_masked(values.mask(), 9.0));
        x
    }
}

trainhost::options!(
    pub struct Plots;
);

impl Layer for Plots {
    fn forward(&self, x: Tensor) -> Tensor {
        trainhost::image_summary("picture", x.reshape(&[trainhost::REST, 1, 2]));
        trainhost::histogram_summary("spread", x);
        x
    }
}

trainhost::options! {
    pub struct Outer {
        #[option(example_json = r#"{"type": "relu"}"#)]
        layer: InnerLayer,
        #[option(null = 3.0)]
        factor: f64 = 1.0,
    }
}

impl MultiLayer for Outer {
    fn forward(&self, inputs: &[Tensor]) -> Vec<Tensor> {
        let name = self.layer.name().unwrap_or(self.layer.component());
        let outputs = self.layer.call(&name, inputs.to_vec());
        let has_last = outputs[outputs.len() - 1].exists();
        keep(
            "facts",
            vector(&[
                self.factor,
                self.layer.flag("use_bias").into(),
                has_last.into(),
            ]),
        );
        trainhost::omit(&["extra"]);
        vec![outputs[0]]
    }
}

trainhost::options! {
    pub struct Tour {
        shift: f64 = 1.0,
    }
}

impl Method for Tour {
    fn step(&self) -> Tensor {
        let x = column("x");
        let first = ModelCall::new().with_loss().with_output("drop").run();
        let again = ModelCall::new()
            .with_output("drop")
            .random_as(&first)
            .discard_writes()
            .run();
        keep(
            "repeated",
            batch_mean((first.outputs[0] - again.outputs[0]).abs()),
        );
        keep(
            "slope",
            batch_mean(trainhost::input_gradients(first.loss(), x).abs()),
        );

        let kernel = trainhost::model_variables(&["a"]);
        let doubled = [2.0 * kernel[0].read()];
        let moved = ModelCall::new()
            .with_loss()
            .inference()
            .weights(&kernel, &doubled)
            .column("x", x + self.shift)
            .mask("y", column_mask("y").unwrap() & x.greater(1.0))
            .run();
        keep("moved", moved.loss());
        keep(
            "moved_gradient",
            weight_gradients(moved.loss(), &doubled)[0],
        );

        let given = ModelCall::new()
            .with_output("b")
            .value("drop", x)
            .discard_writes()
            .run();
        keep("given", batch_mean(given.outputs[0].square()));
        let state = trainhost::model_state(&[]).len() as f64;
        let trained = first.variables.len() as f64;
        keep(
            "facts",
            vector(&[state, trained, column_mask("x").is_some().into()]),
        );

        trainhost::apply_gradients("other", &kernel, &weight_gradients(first.loss(), &kernel));
        trainhost::minimize("", first.loss(), &first.variables);
        first.loss()
    }

    fn evaluation_weight(&self, w: Variable) -> Option<Tensor> {
        Some(w.read() + 100.0)
    }
}
