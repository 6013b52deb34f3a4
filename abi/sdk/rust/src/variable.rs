use crate::raw::{self, Handle};
use crate::{Aggregation, DType, Record, Tensor, Value, in_cross_replica_context};

/// A variable's starting value. A random one depends only on the job's seed and the variable's name.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Initializer {
    /// All 0.
    Zeros,
    /// All 1.
    Ones,
    /// All this value.
    Constant(f64),
    /// Drawn evenly from `[low, high)`, given in that order.
    Uniform(f64, f64),
    /// Drawn from the normal distribution of a mean and a standard deviation.
    Normal(f64, f64),
    /// The same, but drawn again beyond two deviations.
    TruncatedNormal(f64, f64),
    /// Keras's `glorot_uniform`.
    GlorotUniform,
    /// Keras's `glorot_normal`.
    GlorotNormal,
    /// Keras's `he_uniform`.
    HeUniform,
    /// Keras's `he_normal`.
    HeNormal,
    /// A matrix `[-1, last axis]` whose rows or columns are orthogonal and have this length.
    Orthogonal(f64),
    /// A tensor of constants, random numbers and other variables. The host evaluates it once, after
    /// `train.init`, so a slot can start as a copy of its weight.
    From(Tensor),
}

impl Initializer {
    fn spec(self, shape: &[usize]) -> Record {
        let spec = Record::new().with("shape", shape);
        let (name, numbers): (_, &[(&str, f64)]) = match self {
            Self::Zeros => ("zeros", &[]),
            Self::Ones => ("ones", &[]),
            Self::Constant(value) => ("constant", &[("value", value)]),
            Self::Uniform(low, high) => ("uniform", &[("minval", low), ("maxval", high)]),
            Self::Normal(mean, stddev) => ("normal", &[("mean", mean), ("stddev", stddev)]),
            Self::TruncatedNormal(mean, stddev) => {
                ("truncated_normal", &[("mean", mean), ("stddev", stddev)])
            }
            Self::GlorotUniform => ("glorot_uniform", &[]),
            Self::GlorotNormal => ("glorot_normal", &[]),
            Self::HeUniform => ("he_uniform", &[]),
            Self::HeNormal => ("he_normal", &[]),
            Self::Orthogonal(gain) => ("orthogonal", &[("gain", gain)]),
            Self::From(value) => return spec.with("initial_value", value),
        };
        let options = numbers
            .iter()
            .fold(Record::new(), |options, (key, number)| {
                options.with(key, number)
            });
        spec.with("initializer", name)
            .with("initializer_options", options)
    }
}

/// The value of a trainable float32 variable, which is created if it is new.
pub fn weight(name: &str, initializer: Initializer, shape: &[usize]) -> Tensor {
    Variable::builder(name, initializer, shape).create().read()
}

/// State that the host keeps between steps.
///
/// Writes convert the value to the variable's dtype, take effect in program order, carry no gradient,
/// and return the new value. A write to a mirrored variable in the replica context is first aggregated
/// the variable's way. Inside [`merge_call`](crate::merge_call), what a write to a replica-local
/// variable returns cannot be used; [`read`](Self::read) gives the aggregate, at a collective's cost.
#[derive(Clone, Copy, Debug)]
pub struct Variable(pub(crate) Handle);

macro_rules! assigns {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        pub fn $name(self, value: impl Into<Tensor>) -> Tensor {
            Tensor(raw::$name(self.0, value.into().0, self.read_back()))
        }
    )*};
}

macro_rules! scatters {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        pub fn $name(self, indices: Tensor, rows: impl Into<Tensor>) -> Tensor {
            Tensor(raw::$name(self.0, indices.0, rows.into().0, self.read_back()))
        }
    )*};
}

impl Variable {
    /// Starts to describe one of the component's variables: by default trainable, float32 and mirrored.
    pub fn builder<'a>(
        name: &'a str,
        initializer: Initializer,
        shape: &[usize],
    ) -> VariableBuilder<'a> {
        VariableBuilder {
            name,
            spec: initializer.spec(shape),
        }
    }

    /// An optimizer's state for this variable, with its shape and placement, created if it is new.
    pub fn slot(self, name: &str, initializer: Initializer) -> Self {
        self.slot_shaped(name, initializer, &self.shape())
    }

    /// A [`slot`](Self::slot) with another shape.
    pub fn slot_shaped(self, name: &str, initializer: Initializer, shape: &[usize]) -> Self {
        Self(raw::create_slot(self.0, name, initializer.spec(shape).0))
    }

    /// A snapshot of the value, in the variable's own dtype.
    #[must_use]
    pub fn read(self) -> Tensor {
        Tensor(raw::read_variable(self.0))
    }

    /// Whether it is the same on all replicas.
    pub fn is_mirrored(self) -> bool {
        raw::is_mirrored(self.0) != 0
    }

    assigns! {
        /// Sets it to `value`, which has its shape or is a scalar.
        assign
        /// Adds `value` to it.
        assign_add
        /// Subtracts `value` from it.
        assign_sub
    }

    /// Takes it a fraction `rate` of the way to `target`: a step of an exponential moving average.
    pub fn move_toward(self, target: Tensor, rate: impl Into<Tensor>) -> Tensor {
        self.assign_sub((self.read() - target) * rate.into())
    }

    scatters! {
        /// Sets the rows at `indices`. Like every scatter, it applies repeated indices in order.
        scatter_update
        /// Adds to the rows at `indices`.
        scatter_add
        /// Subtracts from the rows at `indices`.
        scatter_sub
        /// Multiplies the rows at `indices`.
        scatter_mul
        /// Divides the rows at `indices`.
        scatter_div
        /// Lowers the rows at `indices` to `rows`.
        scatter_min
        /// Raises the rows at `indices` to `rows`.
        scatter_max
    }

    fn read_back(self) -> i32 {
        i32::from(!in_cross_replica_context() || self.is_mirrored())
    }
}

/// The description of a variable, from [`Variable::builder`].
#[derive(Debug)]
#[must_use]
pub struct VariableBuilder<'a> {
    name: &'a str,
    spec: Record,
}

impl VariableBuilder<'_> {
    /// Sets the element type.
    pub fn dtype(self, dtype: DType) -> Self {
        self.with("dtype", dtype)
    }

    /// Adds `l1 * sum(|w|) + l2 * sum(w^2)` to the loss.
    pub fn regularizer(self, l1: f64, l2: f64) -> Self {
        self.with("l1", l1).with("l2", l2)
    }

    /// Keeps the optimizer away, as integer and replica-local variables always do.
    pub fn untrainable(self) -> Self {
        self.with("trainable", false)
    }

    /// Puts it in collections, by which a job's optimizer groups can select it.
    pub fn collections(self, names: &[&str]) -> Self {
        self.with("collections", names)
    }

    /// Gives each replica its own copy, which it writes with no communication.
    pub fn replica_local(self) -> Self {
        self.with("synchronization", "replica_local")
    }

    /// Says how the replicas' writes, or their own copies, become one.
    pub fn aggregation(self, how: Aggregation) -> Self {
        self.with("aggregation", how)
    }

    /// Makes it follow another variable's placement.
    pub fn colocate_with(self, other: Variable) -> Self {
        self.with("colocate_with", other)
    }

    /// Keeps it whole even if its layer has `partitions`.
    pub fn unpartitioned(self) -> Self {
        self.with("partitionable", false)
    }

    /// Returns the variable, which is created if it is new.
    pub fn create(self) -> Variable {
        Variable(raw::create_variable(self.name, self.spec.0))
    }

    fn with(self, key: &str, value: impl Value) -> Self {
        self.spec.with(key, value);
        self
    }
}
