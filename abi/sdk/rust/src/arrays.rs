use crate::{DType, Record, Tensor, Tensors, Value, op};

/// In [`Tensor::reshape`], the length that the other axes leave. Put it on the batch axis, which may
/// be empty.
pub const REST: usize = usize::MAX;

fn attribute(key: &str, value: impl Value) -> Record {
    Record::new().with(key, value)
}

macro_rules! reductions {
    ($($name:ident $keep:ident $all:ident: $what:literal;)*) => {$(
        #[doc = concat!("The ", $what, " over `axes`, which are removed.")]
        #[must_use]
        pub fn $name(self, axes: &[isize]) -> Self {
            op(stringify!($name), self, attribute("axes", axes))
        }

        #[doc = concat!("The ", $what, " over `axes`, which are kept with length 1.")]
        #[must_use]
        pub fn $keep(self, axes: &[isize]) -> Self {
            op(stringify!($name), self, attribute("axes", axes).with("keep_dims", true))
        }

        #[doc = concat!("The ", $what, " of all elements, as a scalar.")]
        #[must_use]
        pub fn $all(self) -> Self {
            op(stringify!($name), self, None)
        }
    )*};
}

impl Tensor {
    /// A tensor whose elements are all `value`.
    pub fn fill(dtype: DType, value: f64, shape: &[usize]) -> Self {
        op(
            "constant",
            (),
            attribute("values", value)
                .with("shape", shape)
                .with("dtype", dtype),
        )
    }

    /// The int32 vector 0, 1, ..., `length` - 1.
    pub fn iota(length: usize) -> Self {
        op("iota", (), attribute("length", length))
    }

    /// Draws float32 values from [0, 1), anew for each batch and replica.
    pub fn random_uniform(shape: &[usize]) -> Self {
        op("random_uniform", (), attribute("shape", shape))
    }

    /// Draws float32 values with mean 0 and deviation 1, anew for each batch and replica.
    pub fn random_normal(shape: &[usize]) -> Self {
        op("random_normal", (), attribute("shape", shape))
    }

    /// Joins tensors along an axis.
    pub fn concat(axis: isize, tensors: impl Tensors) -> Self {
        op("concat", tensors, attribute("axis", axis))
    }

    /// Gives the elements another shape. One length may be [`REST`].
    #[must_use]
    pub fn reshape(self, shape: &[usize]) -> Self {
        let lengths = shape
            .iter()
            .map(|&length| if length == REST { -1 } else { length as i64 });
        op(
            "reshape",
            self,
            attribute("shape", lengths.collect::<Vec<_>>()),
        )
    }

    /// Repeats the elements to fill `shape`.
    #[must_use]
    pub fn broadcast_to(self, shape: &[usize]) -> Self {
        op("broadcast_to", self, attribute("shape", shape))
    }

    /// Reorders axes: axis `i` of the result is axis `permutation[i]`.
    #[must_use]
    pub fn transpose(self, permutation: &[usize]) -> Self {
        op("transpose", self, attribute("permutation", permutation))
    }

    /// Takes a range of positions along one axis.
    #[must_use]
    pub fn slice(self, axis: isize, range: std::ops::Range<usize>) -> Self {
        op(
            "slice",
            self,
            attribute("axis", axis)
                .with("begin", range.start)
                .with("end", range.end),
        )
    }

    /// Surrounds with zeros: `[before, after]` for each axis.
    #[must_use]
    pub fn pad(self, pads: &[[usize; 2]]) -> Self {
        op("pad", self, attribute("pads", pads.as_flattened()))
    }

    /// Takes the rows at `indices`. Straight from a variable's `read`, the gradient is sparse.
    #[must_use]
    pub fn gather(self, indices: Self) -> Self {
        op("gather", [self, indices], None)
    }

    /// Adds a float32 axis of length `depth` that is 1 at each of these integers.
    #[must_use]
    pub fn one_hot(self, depth: usize) -> Self {
        op("one_hot", self, attribute("depth", depth))
    }

    /// The matrix product over the last two axes. Leading axes broadcast.
    #[must_use]
    pub fn matmul(self, y: Self) -> Self {
        op("matmul", [self, y], None)
    }

    /// [`matmul`](Self::matmul) with the last two axes of `y` swapped.
    #[must_use]
    pub fn matmul_t(self, y: Self) -> Self {
        op("matmul", [self, y], attribute("transpose_b", true))
    }

    /// `exp(x) / sum(exp(x))` along an axis.
    #[must_use]
    pub fn softmax(self, axis: isize) -> Self {
        op("softmax", self, attribute("axis", axis))
    }

    /// The logarithm of [`softmax`](Self::softmax), computed without overflow.
    #[must_use]
    pub fn log_softmax(self, axis: isize) -> Self {
        op("log_softmax", self, attribute("axis", axis))
    }

    /// The int32 position of the first largest element along an axis, which is removed.
    #[must_use]
    pub fn argmax(self, axis: isize) -> Self {
        op("argmax", self, attribute("axis", axis))
    }

    reductions! {
        sum sum_keep sum_all: "sum";
        mean mean_keep mean_all: "mean";
        max max_keep max_all: "largest";
        min min_keep min_all: "smallest";
    }

    /// The float32 mean over `axes` and the variance about it, keeping the axes with length 1.
    #[must_use]
    pub fn moments(self, axes: &[isize]) -> (Self, Self) {
        let mean = op(
            "moments",
            self,
            attribute("axes", axes).with("keep_dims", true),
        );
        (mean, mean.result(1))
    }
}
