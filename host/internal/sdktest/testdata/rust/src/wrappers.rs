use trainhost::{
    AvgPool2dOptions, BatchNormOptions, Conv2dOptions, DType, GatherOptions, IotaOptions, Layer,
    MatmulOptions, PadOptions, Tensor,
};

use crate::keep;

trainhost::options!(
    pub struct Wrappers;
);

impl Layer for Wrappers {
    fn forward(&self, x: Tensor) -> Tensor {
        let m = Tensor::from_values(DType::Float32, &[0.0, 1.0, 2.0, 3.0], &[2, 2]);
        let v = Tensor::from_values(DType::Float32, &[1.5, -2.0], &[2]);
        let image = m.reshape(&[1, 2, 2, 1]);
        keep("floats", v);
        keep("float", v.pad_with(&[[1, 0]], PadOptions { value: 7.0 }));
        keep(
            "int",
            m.gather_with(Tensor::iota(1), GatherOptions { axis: 1 }),
        );
        let transposed = MatmulOptions {
            transpose_a: true,
            ..Default::default()
        };
        keep("bool", m.matmul_with(m, transposed));
        let floats = IotaOptions {
            dtype: DType::Float32,
        };
        keep("dtype", Tensor::iota_with(2, floats) * 0.5);
        let one_hot = Tensor::iota(2).one_hot_with(2, Default::default());
        keep("default_dtype", one_hot * 0.5);
        let same = AvgPool2dOptions {
            strides: Some(&[1]),
            padding: "same",
            ..Default::default()
        };
        keep("string", image.avg_pool2d_with(&[2], same));
        let kernel = m.reshape(&[2, 2, 1, 1]);
        keep("defaults", image.conv2d_with(kernel, Default::default()));
        let grouped = Conv2dOptions {
            groups: 2,
            ..Default::default()
        };
        let channels = m.reshape(&[1, 1, 2, 2]);
        keep(
            "groups",
            channels.conv2d_with(v.reshape(&[1, 1, 1, 2]), grouped),
        );
        let (y, mean, variance) = m.batch_norm_with(v, v, 1, BatchNormOptions { epsilon: 0.0 });
        keep("zero", y);
        keep("mean", mean);
        keep("variance", variance);
        keep("kept", m - m.max_keep(&[1]));
        x
    }
}
