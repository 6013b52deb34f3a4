use crate::raw::{self, Handle};
use crate::{Tensor, Tensors};

/// A loop with a gradient. It runs `body` on each slice of `xs` along axis 0, and hands the carry
/// from turn to turn. It returns the last carry, and the outputs of all turns stacked along axis 0.
///
/// The carry keeps its dtypes and shapes, and a `None` stays absent. `body` is traced once, and can
/// use any tensor from outside. It cannot write variables, combine replicas, add losses or write
/// summaries.
///
/// ```no_run
/// # use trainhost::{Tensor, scan};
/// fn recur(h0: Tensor, xs: Tensor, kernel: Tensor) -> Tensor {
///     let (_last, hs) = scan(h0, xs, |h, x| {
///         let h = (x + h.matmul(kernel)).tanh();
///         (h, h)
///     });
///     hs
/// }
/// ```
pub fn scan<C: Tensors, X: Tensors, Y: Tensors>(
    carry: C,
    xs: X,
    body: impl FnOnce(C, X) -> (C, Y),
) -> (C, Y) {
    scan_with(carry, xs, ScanOptions::default(), body)
}

/// The options of [`scan_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ScanOptions {
    /// Goes from the last slice to the first. Each output stays at the position of its slice.
    pub reverse: bool,
    /// The number of turns. It is needed only if `xs` holds no tensor.
    pub length: usize,
}

/// [`scan`] with options.
pub fn scan_with<C: Tensors, X: Tensors, Y: Tensors>(
    carry: C,
    xs: X,
    options: ScanOptions,
    body: impl FnOnce(C, X) -> (C, Y),
) -> (C, Y) {
    scan_turns(carry, xs, options, |carry, x, _turn| body(carry, x))
}

/// A [`scan`] over no sequence. `body` also gets the turn, an int32 scalar that counts from 0.
pub fn repeat<C: Tensors>(turns: usize, carry: C, body: impl FnOnce(C, Tensor) -> C) -> C {
    let options = ScanOptions {
        length: turns,
        reverse: false,
    };
    scan_turns(carry, (), options, |carry, (), turn| {
        (body(carry, turn), ())
    })
    .0
}

/// Runs `body` as long as `condition` gives a true bool scalar, but at most `max_turns` times, and
/// returns the last carry. The carry and the body are as in [`scan`]. No gradient passes through it.
pub fn while_loop<C: Tensors>(
    carry: C,
    max_turns: usize,
    condition: impl Fn(C) -> Tensor,
    body: impl FnOnce(C) -> C,
) -> C {
    let mut carries = flatten(&carry);
    raw::while_begin(condition(carry.clone()).0, &mut carries, max_turns as i64);
    let next = body(rebuild(carry, carries));
    let mut carries = flatten(&next);
    raw::while_end(condition(next.clone()).0, &mut carries);
    rebuild(next, carries)
}

fn scan_turns<C: Tensors, X: Tensors, Y: Tensors>(
    carry: C,
    xs: X,
    options: ScanOptions,
    body: impl FnOnce(C, X, Tensor) -> (C, Y),
) -> (C, Y) {
    let (mut carries, mut slices) = (flatten(&carry), flatten(&xs));
    let (length, reverse) = (options.length as i64, i32::from(options.reverse));
    let turn = Tensor(raw::scan_begin(&mut carries, &mut slices, length, reverse));
    let (next, y) = body(rebuild(carry, carries), rebuild(xs, slices), turn);
    let (mut carries, mut outputs) = (flatten(&next), flatten(&y));
    raw::scan_end(&mut carries, &mut outputs);
    (rebuild(next, carries), rebuild(y, outputs))
}

/// The handles of the tensors that are present.
fn flatten(tensors: &impl Tensors) -> Vec<Handle> {
    let mut handles = tensors.handles();
    handles.retain(|&handle| handle != 0);
    handles
}

/// Undoes [`flatten`], with the handles that the host has put in the place of those.
fn rebuild<T: Tensors>(mut tensors: T, handles: Vec<Handle>) -> T {
    let mut handles = handles.into_iter();
    tensors.visit(&mut |handle| {
        if *handle != 0 {
            *handle = handles.next().unwrap_or_default();
        }
    });
    tensors
}
