use crate::raw::{self, Handle};
use crate::{Record, Tensor};

/// Any number of tensors: `()`, a [`Tensor`], an `Option` of one, or an array, a `Vec` or a tuple
/// of up to four of these.
pub trait Tensors: Clone {
    #[doc(hidden)]
    fn visit(&mut self, each: &mut dyn FnMut(&mut Handle));

    #[doc(hidden)]
    fn handles(&self) -> Vec<Handle> {
        let mut handles = Vec::new();
        self.clone().visit(&mut |handle| handles.push(*handle));
        handles
    }

    /// Lets a host function replace the handles.
    #[doc(hidden)]
    fn replaced(mut self, replace: impl FnOnce(&mut [Handle])) -> Self {
        let mut handles = self.handles();
        replace(&mut handles);
        let mut handles = handles.into_iter();
        self.visit(&mut |handle| *handle = handles.next().unwrap_or_default());
        self
    }
}

impl Tensors for () {
    fn visit(&mut self, _each: &mut dyn FnMut(&mut Handle)) {}
}

impl Tensors for Tensor {
    fn visit(&mut self, each: &mut dyn FnMut(&mut Handle)) {
        each(&mut self.0);
    }
}

impl Tensors for Option<Tensor> {
    fn visit(&mut self, each: &mut dyn FnMut(&mut Handle)) {
        self.unwrap_or(Tensor(0)).visit(&mut |handle| {
            each(handle);
            *self = (*handle != 0).then_some(Tensor(*handle));
        });
    }
}

impl<T: Tensors, const N: usize> Tensors for [T; N] {
    fn visit(&mut self, each: &mut dyn FnMut(&mut Handle)) {
        self.iter_mut().for_each(|tensors| tensors.visit(each));
    }
}

impl<T: Tensors> Tensors for Vec<T> {
    fn visit(&mut self, each: &mut dyn FnMut(&mut Handle)) {
        self.iter_mut().for_each(|tensors| tensors.visit(each));
    }
}

macro_rules! tuple {
    ($($type:ident $index:tt),+) => {
        impl<$($type: Tensors),+> Tensors for ($($type,)+) {
            fn visit(&mut self, each: &mut dyn FnMut(&mut Handle)) {
                $(self.$index.visit(each);)+
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);

/// The results of `then` where a bool scalar is true at run time, and else those of `otherwise`.
///
/// Both are traced, and only the branch taken runs.
pub fn cond<R: Tensors>(
    condition: Tensor,
    then: impl FnOnce() -> R,
    otherwise: impl FnOnce() -> R,
) -> R {
    raw::if_begin(condition.0);
    raw::if_else(&then().handles());
    otherwise().replaced(raw::if_end)
}

/// Returns `outputs` with another gradient rule.
///
/// `gradient` gets the gradient of each output, and returns that of each input, or `None` for an
/// input that has none. List every tensor that should learn among the inputs, weights too.
///
/// ```no_run
/// # use trainhost::{Tensor, custom_gradient};
/// fn straight_through_round(x: Tensor) -> Tensor {
///     custom_gradient(x, x.round(), |upstream| upstream)
/// }
/// ```
pub fn custom_gradient<R: Tensors, G: Tensors>(
    inputs: impl Tensors,
    outputs: R,
    gradient: impl FnOnce(R) -> G,
) -> R {
    let upstream = outputs.replaced(|outputs| raw::gradient_begin(&inputs.handles(), outputs));
    let gradients = gradient(upstream.clone()).handles();
    upstream.replaced(|outputs| raw::gradient_end(&gradients, outputs))
}

/// The gradient of the sum of `y` for each source, which is zeros if `y` does not depend on it. The
/// results are tensors like any other, so they have gradients too.
///
/// The sum runs over all replicas. For a mirrored variable's read, or a cast of that, the gradient
/// is that of the global batch. For any other source it is that of this replica's own copy.
pub fn gradients<R: Tensors>(y: Tensor, sources: R) -> R {
    sources.replaced(|sources| raw::gradients(y.0, sources))
}

/// A step that becomes one accelerator program on every core.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TpuContext {
    /// `training` or `inference`.
    pub name: String,
    /// The number of cores.
    pub replicas: usize,
}

/// The TPU context around the caller, however deeply it is nested, if there is one.
pub fn enclosing_tpu_context() -> Option<TpuContext> {
    let context = Record(raw::enclosing_tpu_context());
    (context.0 != 0).then(|| TpuContext {
        name: context.string("name", 0),
        replicas: context.int("replicas") as usize,
    })
}

/// Runs `host` outside the TPU context: its ops run on the host, between device programs. Of the
/// tensors that it makes, only those it returns stay valid.
pub fn outside<R: Tensors>(host: impl FnOnce() -> R) -> R {
    raw::outside_begin();
    let results = host();
    raw::outside_end(&results.handles());
    results
}
