use std::ops;

use crate::{DType, Record, Tensor, op};

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(self) -> Self {
            op(stringify!($name), self, None)
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(self, y: impl Into<Self>) -> Self {
            op(stringify!($name), [self, y.into()], None)
        }
    )*};
}

impl Tensor {
    unary! {
        /// The absolute value.
        abs
        /// -1, 0 or 1.
        sign
        /// `x * x`.
        square
        /// The square root.
        sqrt
        /// `1 / sqrt(x)`.
        rsqrt
        /// e to the power `x`.
        exp
        /// The natural logarithm.
        log
        /// `log(1 + x)`.
        log1p
        /// The sine.
        sin
        /// The cosine.
        cos
        /// The hyperbolic tangent.
        tanh
        /// `1 / (1 + exp(-x))`.
        sigmoid
        /// `log(1 + exp(x))`.
        softplus
        /// The error function.
        erf
        /// `max(x, 0)`.
        relu
        /// Rounds down.
        floor
        /// Rounds up.
        ceil
        /// Rounds to the nearest integer, ties to even.
        round
        /// True unless infinite or NaN.
        is_finite
        /// The same values, through which no gradient flows.
        stop_gradient
    }

    binary! {
        /// `x` to the power `y`.
        pow
        /// The larger of `x` and `y`.
        maximum
        /// The smaller of `x` and `y`.
        minimum
        /// `x == y`.
        equal
        /// `x != y`.
        not_equal
        /// `x < y`.
        less
        /// `x <= y`.
        less_equal
        /// `x > y`.
        greater
        /// `x >= y`.
        greater_equal
    }

    /// `x + rate * (target - x)`: a step of an exponential moving average.
    #[must_use]
    pub fn lerp(self, target: Self, rate: impl Into<Self>) -> Self {
        self + (target - self) * rate.into()
    }

    /// Limits the values to `[low, high]`.
    #[must_use]
    pub fn clip(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        op("clip", [self, low.into(), high.into()], None)
    }

    /// `then` where this bool tensor is true, and `otherwise` elsewhere.
    #[must_use]
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        op("select", [self, then.into(), otherwise.into()], None)
    }

    /// Converts to another dtype.
    #[must_use]
    pub fn cast(self, dtype: DType) -> Self {
        op("cast", self, Record::new().with("dtype", dtype))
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
