use crate::raw::{self, Handle};
use crate::{DType, Tensor, Variable};

/// Named values on the host: an op's attributes, or another layer's options.
///
/// ```no_run
/// let options = trainhost::Record::new().with("filters", 16).with("kernel_size", [3, 3]);
/// ```
///
/// A copy of a record stands for the same one.
#[derive(Clone, Copy, Debug)]
pub struct Record(pub(crate) Handle);

impl Record {
    /// An empty record.
    pub fn new() -> Self {
        Self(raw::new_record())
    }

    /// Appends a value, or a list of them, to a field. `None` appends nothing.
    pub fn with(self, key: &str, value: impl Value) -> Self {
        value.put(self, key);
        self
    }

    pub(crate) fn has(self, key: &str) -> bool {
        raw::field_type(self.0, key) != raw::field::ABSENT
    }

    pub(crate) fn int(self, key: &str) -> i64 {
        raw::get_int(self.0, key, 0)
    }

    pub(crate) fn handle(self, key: &str) -> Handle {
        raw::get_handle(self.0, key, 0)
    }

    pub(crate) fn bytes(self, key: &str, index: i32) -> Vec<u8> {
        let mut data = vec![0; raw::get_string(self.0, key, index, &mut []) as usize];
        raw::get_string(self.0, key, index, &mut data);
        data
    }

    pub(crate) fn string(self, key: &str, index: i32) -> String {
        String::from_utf8_lossy(&self.bytes(key, index)).into_owned()
    }

    /// Reads every value of a field, by its index.
    pub(crate) fn list<T>(self, key: &str, get: impl Fn(i32) -> T) -> Vec<T> {
        (0..raw::count(self.0, key)).map(get).collect()
    }

    pub(crate) fn handles<T>(self, key: &str, wrap: fn(Handle) -> T) -> Vec<T> {
        self.list(key, |index| wrap(raw::get_handle(self.0, key, index)))
    }
}

impl Default for Record {
    fn default() -> Self {
        Self::new()
    }
}

/// What a [`Record`] can hold.
pub trait Value {
    /// Appends the value to a field.
    fn put(&self, record: Record, key: &str);

    /// Makes the field exist, so that an empty list differs from an absent one.
    fn put_empty(_record: Record, _key: &str) {}
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Value for $type {
            fn put(&self, record: Record, key: &str) {
                raw::put_ints(record.0, key, &[*self as i64]);
            }

            fn put_empty(record: Record, key: &str) {
                raw::put_ints(record.0, key, &[]);
            }
        }
    )*};
}

integers!(bool i32 isize usize DType crate::Aggregation);

macro_rules! handles {
    ($($type:ty)*) => {$(
        impl Value for $type {
            fn put(&self, record: Record, key: &str) {
                raw::put_handle(record.0, key, self.0);
            }
        }
    )*};
}

handles!(Record Tensor Variable);

impl Value for i64 {
    fn put(&self, record: Record, key: &str) {
        raw::put_int(record.0, key, *self);
    }

    fn put_empty(record: Record, key: &str) {
        raw::put_ints(record.0, key, &[]);
    }
}

impl Value for f64 {
    fn put(&self, record: Record, key: &str) {
        raw::put_float(record.0, key, *self);
    }

    fn put_empty(record: Record, key: &str) {
        raw::put_floats(record.0, key, &[]);
    }
}

impl Value for str {
    fn put(&self, record: Record, key: &str) {
        raw::put_string(record.0, key, self.as_bytes());
    }
}

impl Value for String {
    fn put(&self, record: Record, key: &str) {
        self.as_str().put(record, key);
    }
}

impl<T: Value> Value for [T] {
    fn put(&self, record: Record, key: &str) {
        T::put_empty(record, key);
        for value in self {
            value.put(record, key);
        }
    }
}

impl<T: Value, const N: usize> Value for [T; N] {
    fn put(&self, record: Record, key: &str) {
        self.as_slice().put(record, key);
    }
}

impl<T: Value> Value for Vec<T> {
    fn put(&self, record: Record, key: &str) {
        self.as_slice().put(record, key);
    }
}

impl<T: Value> Value for Option<T> {
    fn put(&self, record: Record, key: &str) {
        if let Some(value) = self {
            value.put(record, key);
        }
    }
}

impl<T: Value + ?Sized> Value for &T {
    fn put(&self, record: Record, key: &str) {
        T::put(self, record, key);
    }
}
