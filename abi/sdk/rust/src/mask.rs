use crate::{Tensor, raw};

/// A mask tells a tensor's real positions from its padding. It holds bools in the shape of the
/// tensor's first axes, such as `[batch, time]` for `[batch, time, width]`, and is false at padding.
///
/// A layer that treats each position on its own needs no code for masks: the host follows them
/// through its ops. One that mixes positions calls [`split_mask`](Self::split_mask) on its input,
/// and [`with_mask`](Self::with_mask) on an output that still has positions.
impl Tensor {
    /// Its mask, if it has one.
    pub fn mask(self) -> Option<Self> {
        Some(Self(raw::mask_of(self.0))).filter(|mask| mask.exists())
    }

    /// The same values with another mask, or with none.
    #[must_use]
    pub fn with_mask(self, mask: impl Into<Option<Self>>) -> Self {
        Self(raw::with_mask(self.0, mask.into().map_or(0, |mask| mask.0)))
    }

    /// The values without their mask, and the mask. The caller then answers for keeping the padding
    /// out of its results.
    pub fn split_mask(self) -> (Self, Option<Self>) {
        (self.with_mask(None), self.mask())
    }

    /// Puts `value` wherever there is a mask and it is false. It lines up with the first axes.
    #[must_use]
    pub fn fill_masked(self, mask: impl Into<Option<Self>>, value: f64) -> Self {
        match mask.into() {
            Some(mask) => mask.expand_to(self.rank()).select(self, value),
            None => self,
        }
    }

    /// Appends axes of length 1 up to that rank, so that it broadcasts from the first axis on.
    #[must_use]
    pub fn expand_to(self, rank: usize) -> Self {
        let mut shape = self.shape();
        shape.resize(rank.max(shape.len()), 1);
        self.reshape(&shape)
    }
}
