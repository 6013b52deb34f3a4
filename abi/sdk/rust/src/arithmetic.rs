use std::ops;

use crate::{Tensor, op};

impl Tensor {
    /// `x + rate * (target - x)`: a step of an exponential moving average.
    #[must_use]
    pub fn lerp(self, target: Self, rate: impl Into<Self>) -> Self {
        self + (target - self) * rate.into()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident, $assign_trait:ident $assign:ident: $op:literal;)*) => {$(
        impl<T: Into<Tensor>> ops::$trait<T> for Tensor {
            type Output = Tensor;

            fn $method(self, y: T) -> Tensor {
                op($op, [self, y.into()], None)
            }
        }

        impl<T: Into<Tensor>> ops::$assign_trait<T> for Tensor {
            fn $assign(&mut self, y: T) {
                *self = ops::$trait::$method(*self, y);
            }
        }
    )*};
}

operators! {
    Add add, AddAssign add_assign: "add";
    Sub sub, SubAssign sub_assign: "sub";
    Mul mul, MulAssign mul_assign: "mul";
    Div div, DivAssign div_assign: "div";
    Rem rem, RemAssign rem_assign: "mod";
    BitAnd bitand, BitAndAssign bitand_assign: "and";
    BitOr bitor, BitOrAssign bitor_assign: "or";
}

macro_rules! number_on_the_left {
    ($($trait:ident $method:ident),*) => {$(
        impl ops::$trait<Tensor> for f64 {
            type Output = Tensor;

            fn $method(self, y: Tensor) -> Tensor {
                ops::$trait::$method(Tensor::from(self), y)
            }
        }
    )*};
}

number_on_the_left!(Add add, Sub sub, Mul mul, Div div, Rem rem);

impl ops::Neg for Tensor {
    type Output = Self;

    fn neg(self) -> Self {
        op("neg", self, None)
    }
}

impl ops::Not for Tensor {
    type Output = Self;

    fn not(self) -> Self {
        op("not", self, None)
    }
}
