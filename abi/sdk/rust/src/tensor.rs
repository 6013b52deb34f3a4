use crate::raw::{self, Handle};
use crate::{Record, Tensors, fail};

/// The element type of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(i32)]
pub enum DType {
    /// IEEE single precision, which weights have.
    Float32 = raw::dtype::FLOAT32,
    /// IEEE half precision.
    Float16 = raw::dtype::FLOAT16,
    /// The upper half of a float32.
    BFloat16 = raw::dtype::BFLOAT16,
    /// A signed integer of 32 bits.
    Int32 = raw::dtype::INT32,
    /// A signed integer of 64 bits.
    Int64 = raw::dtype::INT64,
    /// What comparisons return.
    Bool = raw::dtype::BOOL,
}

impl DType {
    pub(crate) fn from_raw(number: i32) -> Self {
        use DType::*;
        let mut known = [Float32, Float16, BFloat16, Int32, Int64, Bool].into_iter();
        known
            .find(|dtype| *dtype as i32 == number)
            .unwrap_or_else(|| {
                fail!("dtype {number} is newer than this plugin; rebuild it with the current SDK")
            })
    }
}

/// Stands for an array that the host will compute. Its shape is known, its values are not.
///
/// Operands broadcast as in NumPy, and must share a dtype. An `f64` may stand on either side of
/// `+ - * / %`, and takes the other operand's dtype; a remainder has the sign of the divisor.
/// `!`, `&` and `|` work on bool tensors.
#[derive(Clone, Copy, Debug)]
pub struct Tensor(pub(crate) Handle);

/// A constant that takes the dtype of the operand or variable that it meets.
impl From<f64> for Tensor {
    fn from(value: f64) -> Self {
        Self(raw::scalar(value))
    }
}

/// In [`Tensor::reshape`], the length that the other axes leave. Put it on the batch axis, which may
/// be empty.
pub const REST: usize = usize::MAX;

/// A shape as the host takes it, with -1 for [`REST`].
pub(crate) fn signed_lengths(shape: &[usize]) -> Vec<i64> {
    let signed = |&length: &usize| if length == REST { -1 } else { length as i64 };
    shape.iter().map(signed).collect()
}

/// Applies any of the host's ops by name, and returns its first result.
pub fn op(name: &str, inputs: impl Tensors, attributes: impl Into<Option<Record>>) -> Tensor {
    let attributes = attributes.into().map_or(0, |record| record.0);
    Tensor(raw::op(name, &inputs.handles(), attributes))
}

impl Tensor {
    /// Another result of the op or kernel whose first result this is.
    pub fn result(self, index: usize) -> Self {
        Self(raw::op_result(self.0, index as i32))
    }

    /// False for an output that a called layer [omits](crate::omit).
    pub fn exists(self) -> bool {
        self.0 != 0
    }

    /// Whether it is known to be the same on all replicas.
    pub fn is_mirrored(self) -> bool {
        raw::is_mirrored(self.0) != 0
    }
}

macro_rules! shaped {
    ($($type:ty)*) => {$(
        impl $type {
            /// The element type.
            pub fn dtype(self) -> DType {
                DType::from_raw(raw::dtype(self.0))
            }

            /// The number of axes.
            pub fn rank(self) -> usize {
                raw::rank(self.0) as usize
            }

            /// The length of an axis. A negative axis counts from the end.
            pub fn dim(self, axis: isize) -> usize {
                addressable(raw::dim(self.0, axis as i32).try_into().ok())
            }

            /// The length of each axis.
            pub fn shape(self) -> Vec<usize> {
                (0..self.rank() as isize).map(|axis| self.dim(axis)).collect()
            }

            /// The number of elements.
            pub fn size(self) -> usize {
                addressable(self.shape().into_iter().try_fold(1, usize::checked_mul))
            }
        }
    )*};
}

shaped!(Tensor crate::Variable crate::Buffer);

fn addressable(count: Option<usize>) -> usize {
    count.unwrap_or_else(|| fail!("a tensor has more elements than a 32-bit usize can count"))
}
