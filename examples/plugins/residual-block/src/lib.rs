//! The basic block of "Deep Residual Learning for Image Recognition" (He et al., 2016), made of the
//! stock layers. Their variables are called LAYER/conv1/kernel, LAYER/bn1/gamma and so on.

use trainhost::{Component, Input, Layer, Record, Tensor, call_layer};

trainhost::export!(
    Component::layer::<Block>("residual_block")
        .input(Input::float("images").shape(&[4, 4, 2]))
        .per_replica_statistics()
);

trainhost::options! {
    /// Two 3x3 convolutions with batch norm, added to a shortcut.
    struct Block {
        /// The number of output channels.
        #[option(min = 1, example = 3)]
        filters: usize,
        /// What the height and the width are divided by.
        #[option(min = 1)]
        strides: usize = 1,
        /// How much of the moving statistics each step keeps.
        #[option(min = 0, max = 1)]
        momentum: f64 = 0.9,
        /// Whether to use the statistics of the global batch.
        synchronized: bool = false,
    }
}

impl Layer for Block {
    /// Maps `[batch, height, width, channels]` to `[batch, height / strides, width / strides, filters]`.
    fn forward(&self, x: Tensor) -> Tensor {
        let y = self.conv_norm("1", x, 3, self.strides).relu();
        let y = self.conv_norm("2", y, 3, 1);
        let shortcut = if y.shape() == x.shape() {
            x
        } else {
            self.conv_norm("_shortcut", x, 1, self.strides)
        };
        (y + shortcut).relu()
    }
}

impl Block {
    fn conv_norm(&self, suffix: &str, x: Tensor, kernel_size: usize, strides: usize) -> Tensor {
        let conv = Record::new()
            .with("filters", self.filters)
            .with("kernel_size", kernel_size)
            .with("strides", strides)
            .with("padding", "same")
            .with("use_bias", false);
        let norm = Record::new()
            .with("momentum", self.momentum)
            .with("synchronized", self.synchronized);
        let y = call_layer("conv2d", &format!("conv{suffix}"), conv, x);
        call_layer("batch_norm", &format!("bn{suffix}"), norm, y)[0]
    }
}
