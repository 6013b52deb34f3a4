use std::{any, mem, slice};

use crate::module::Hook;
use crate::raw::{self, Handle};
use crate::{DType, Record, Tensor, Tensors, fail};

const GRADIENT_SUFFIX: &str = "_gradient";

/// The module's own numeric code, for what the host's ops cannot express.
///
/// It runs in the sandbox at every step, and must work in a fresh instance, so it can rely only on its
/// [`KernelCall`]. List it in [`export!`](crate::export).
///
/// ```no_run
/// # use trainhost::{DType, Kernel, Tensor};
/// const CUBE: Kernel = Kernel::new("cube", |call| {
///     let x = call.inputs[0].read::<f32>();
///     call.outputs[0].write(&x.iter().map(|x| x * x * x).collect::<Vec<_>>());
/// });
///
/// fn cube(x: Tensor) -> Tensor {
///     CUBE.apply(x.cast(DType::Float32), &[(DType::Float32, &x.shape())], &[])[0]
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    name: &'static str,
    forward: fn(&KernelCall),
    gradient: Option<fn(&KernelCall)>,
}

impl Kernel {
    /// A kernel with no gradient.
    pub const fn new(name: &'static str, forward: fn(&KernelCall)) -> Self {
        Self {
            name,
            forward,
            gradient: None,
        }
    }

    /// Adds the code that computes the inputs' gradients, as the kernel `NAME_gradient`.
    #[must_use]
    pub const fn with_gradient(self, gradient: fn(&KernelCall)) -> Self {
        Self {
            gradient: Some(gradient),
            ..self
        }
    }

    /// Applies the kernel as an op, and returns a tensor for each dtype and shape in `outputs`.
    /// `attributes` reach the kernel and its gradient unchanged.
    pub fn apply(
        &self,
        inputs: impl Tensors,
        outputs: &[(DType, &[usize])],
        attributes: &[u8],
    ) -> Vec<Tensor> {
        let spec = Record::new().with(
            "gradient",
            self.gradient.map(|_| [self.name, GRADIENT_SUFFIX].concat()),
        );
        raw::put_string(spec.0, "attributes", attributes);
        for (dtype, shape) in outputs {
            spec.with(
                "outputs",
                Record::new().with("dtype", dtype).with("shape", shape),
            );
        }
        let first = Tensor(raw::kernel(self.name, &inputs.handles(), spec.0));
        (0..outputs.len())
            .map(|index| first.result(index))
            .collect()
    }

    pub(crate) fn hook(&self, name: &str) -> Option<Hook> {
        match name.strip_prefix(self.name)? {
            "" => Some(Hook::Compute(self.forward)),
            GRADIENT_SUFFIX => self.gradient.map(Hook::Compute),
            _ => None,
        }
    }
}

/// One run of a [`Kernel`].
#[derive(Debug)]
#[non_exhaustive]
pub struct KernelCall {
    /// What the kernel was applied to.
    pub inputs: Vec<Buffer>,
    /// What it writes; they start as zeros. A gradient has one for each of `inputs`.
    pub outputs: Vec<Buffer>,
    /// In a gradient, the forward outputs.
    pub results: Vec<Buffer>,
    /// In a gradient, the gradients of `results`.
    pub result_gradients: Vec<Buffer>,
    /// The bytes given to [`Kernel::apply`].
    pub attributes: Vec<u8>,
}

impl KernelCall {
    pub(crate) fn new(call: Record) -> Self {
        Self {
            inputs: call.handles("inputs", Buffer),
            outputs: call.handles("outputs", Buffer),
            results: call.handles("results", Buffer),
            result_gradients: call.handles("result_gradients", Buffer),
            attributes: call.bytes("attributes", 0),
        }
    }
}

/// An array with real values, which stay on the host until they are read.
#[derive(Clone, Copy, Debug)]
pub struct Buffer(pub(crate) Handle);

impl Buffer {
    /// A copy of the elements, in row-major order.
    pub fn read<T: Element>(self) -> Vec<T> {
        self.expect::<T>();
        let mut values = vec![T::default(); self.size()];
        let length = mem::size_of_val(values.as_slice());
        // SAFETY: the bytes are those of `values`, and every bit pattern is a valid Element.
        raw::read_buffer(self.0, unsafe {
            slice::from_raw_parts_mut(values.as_mut_ptr().cast(), length)
        });
        values
    }

    /// Sets all of an output's elements.
    pub fn write<T: Element>(self, values: &[T]) {
        self.expect::<T>();
        // SAFETY: the bytes are those of `values`, and an Element has no padding.
        raw::write_buffer(self.0, unsafe {
            slice::from_raw_parts(values.as_ptr().cast(), mem::size_of_val(values))
        });
    }

    /// The host checks only the size, which would let int32 values pass for float32.
    fn expect<T: Element>(self) {
        let (dtype, element) = (self.dtype(), any::type_name::<T>());
        if !T::DTYPES.contains(&dtype) {
            fail!(
                "a kernel uses a buffer of {dtype:?} as {element}; cast the tensor, or use its own type"
            );
        }
    }
}

/// A type for a buffer's elements: `f32`, `i32`, `i64`, `u16` for 16-bit floats and `u8` for bools.
pub trait Element: sealed::Plain {}

mod sealed {
    /// Sealed, because [`Buffer`](super::Buffer) treats its values as bytes.
    pub trait Plain: Copy + Default {
        const DTYPES: &'static [crate::DType];
    }
}

macro_rules! elements {
    ($($type:ty: $($dtype:ident)+;)*) => {$(
        impl Element for $type {}

        impl sealed::Plain for $type {
            const DTYPES: &'static [DType] = &[$(DType::$dtype),+];
        }
    )*};
}

elements! {
    f32: Float32;
    i32: Int32;
    i64: Int64;
    u16: Float16 BFloat16;
    u8: Bool;
}
