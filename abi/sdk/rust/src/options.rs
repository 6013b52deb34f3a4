use crate::json::Json;
use crate::{Record, Value, fail, raw};

/// Declares a struct whose fields are a component's options.
///
/// ```no_run
/// trainhost::options! {
///     /// This comment describes the component.
///     struct Block {
///         /// Required, since it has no default. `trainhost plugin test` uses the example.
///         #[option(min = 1, example = 4)]
///         filters: usize,
///         /// `min` and `max` are inclusive bounds, `above` and `below` exclusive ones.
///         #[option(min = 0, below = 1)]
///         rate: f64 = 0.1,
///         /// One of these words.
///         #[option(choices = ["valid", "same"])]
///         padding: String = "same".into(),
///         /// A job's `null` usually means the default. Here it stands for another value.
///         #[option(null = "linear".into())]
///         activation: String = "tanh".into(),
///         /// A job may give one number or a list.
///         strides: Vec<usize> = vec![1],
///         /// `None` unless the job sets it.
///         limit: Option<f64>,
///     }
/// }
/// ```
///
/// The host checks job files against the declaration. A field is any [`OptionValue`], which includes
/// another struct of options. `struct Name;` declares a component with none.
#[macro_export]
macro_rules! options {
    ($(#[doc = $doc:literal])* $vis:vis struct $name:ident;) => {
        $crate::options!($(#[doc = $doc])* $vis struct $name {});
    };
    (
        $(#[doc = $doc:literal])*
        $vis:vis struct $name:ident {$(
            $(#[doc = $field_doc:literal])*
            $(#[option($($key:ident = $value:expr),* $(,)?)])?
            $field_vis:vis $field:ident: $type:ty $(= $default:expr)?
        ),* $(,)?}
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug)]
        $vis struct $name {
            $($(#[doc = $field_doc])* $field_vis $field: $type,)*
        }

        impl $crate::Options for $name {
            const DOC: &'static str = concat!($($doc),*);

            fn describe() -> ::std::vec::Vec<$crate::__private::Json> {
                ::std::vec![$(
                    $crate::__private::Field::<$type>::new(stringify!($field))
                        $(.default($default))?
                        $($(.$key($value))*)?
                        .describe(concat!($($field_doc),*))
                ),*]
            }

            fn from_record(_options: $crate::Record) -> Self {
                Self {$(
                    $field: $crate::__private::Field::<$type>::new(stringify!($field))
                        $(.default($default))?
                        .read(_options),
                )*}
            }
        }
    };
}

/// A struct that [`options!`] declared.
pub trait Options: Sized + 'static {
    #[doc(hidden)]
    const DOC: &'static str;
    #[doc(hidden)]
    fn describe() -> Vec<Json>;
    #[doc(hidden)]
    fn from_record(options: Record) -> Self;
}

/// Reads the options of a call, or of one of an optimizer's variables.
pub(crate) fn configured<T: Options>(owner: Record) -> T {
    T::from_record(Record(owner.handle("options")))
}

/// The type of an option: `bool`, `i64`, `isize`, `usize`, `f64` or `String`, a `Vec` of any but the
/// first, [`IntsOrWord`], [`InnerLayer`](crate::InnerLayer), a struct of [`options!`], or an
/// `Option` of any of these.
pub trait OptionValue: Sized {
    #[doc(hidden)]
    const TYPE: &'static str;
    /// Whether a job must set an option of this type that has no default.
    #[doc(hidden)]
    const REQUIRED: bool = true;
    #[doc(hidden)]
    fn read(options: Record, name: &str) -> Self;
    #[doc(hidden)]
    fn to_json(&self) -> Json;
    #[doc(hidden)]
    fn fields() -> Vec<Json> {
        Vec::new()
    }
}

macro_rules! listable {
    ($($type:ty: $name:literal, $get:expr, $to_json:expr;)*) => {$(
        impl OptionValue for $type {
            const TYPE: &'static str = $name;

            fn read(options: Record, name: &str) -> Self {
                $get(options, name, 0)
            }

            fn to_json(&self) -> Json {
                $to_json(self.to_owned())
            }
        }

        impl OptionValue for Vec<$type> {
            const TYPE: &'static str = concat!($name, "s");

            fn read(options: Record, name: &str) -> Self {
                options.list(name, |index| $get(options, name, index))
            }

            fn to_json(&self) -> Json {
                Json::List(self.iter().map(OptionValue::to_json).collect())
            }
        }
    )*};
}

listable! {
    i64: "int", integer, Json::Int;
    isize: "int", integer, |value| Json::Int(value as i64);
    usize: "int", integer, |value| Json::Int(value as i64);
    f64: "float", float, Json::Float;
    String: "string", Record::string, Json::String;
}

fn integer<T: TryFrom<i64>>(options: Record, name: &str, index: i32) -> T {
    let value = raw::get_int(options.0, name, index);
    T::try_from(value).unwrap_or_else(|_| {
        let bound = if value < 0 { "small" } else { "large" };
        fail!("option {name:?} is {value}, which is too {bound}")
    })
}

fn float(options: Record, name: &str, index: i32) -> f64 {
    raw::get_float(options.0, name, index)
}

impl OptionValue for bool {
    const TYPE: &'static str = "bool";

    fn read(options: Record, name: &str) -> Self {
        options.int(name) != 0
    }

    fn to_json(&self) -> Json {
        Json::Bool(*self)
    }
}

impl<T: OptionValue> OptionValue for Option<T> {
    const TYPE: &'static str = T::TYPE;
    const REQUIRED: bool = false;

    fn read(options: Record, name: &str) -> Self {
        options.has(name).then(|| T::read(options, name))
    }

    fn to_json(&self) -> Json {
        self.as_ref().map_or(Json::Null, T::to_json)
    }

    fn fields() -> Vec<Json> {
        T::fields()
    }
}

impl<T: Options> OptionValue for T {
    const TYPE: &'static str = "record";
    const REQUIRED: bool = false;

    fn read(options: Record, name: &str) -> Self {
        let given = options.has(name).then(|| Record(options.handle(name)));
        T::from_record(given.unwrap_or_default())
    }

    fn to_json(&self) -> Json {
        fail!("a struct of options takes no default or example; give them to its fields")
    }

    fn fields() -> Vec<Json> {
        T::describe()
    }
}

/// An option that is either integers or one of its `choices`, like a convolution's padding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IntsOrWord {
    /// One integer or several.
    Ints(Vec<i64>),
    /// One of the choices.
    Word(String),
}

impl OptionValue for IntsOrWord {
    const TYPE: &'static str = "ints";

    fn read(options: Record, name: &str) -> Self {
        match raw::field_type(options.0, name) {
            raw::field::STRING => Self::Word(OptionValue::read(options, name)),
            _ => Self::Ints(OptionValue::read(options, name)),
        }
    }

    fn to_json(&self) -> Json {
        match self {
            Self::Ints(ints) => ints.to_json(),
            Self::Word(word) => word.to_json(),
        }
    }
}

impl Value for IntsOrWord {
    fn put(&self, record: Record, key: &str) {
        match self {
            Self::Ints(ints) => ints.put(record, key),
            Self::Word(word) => word.put(record, key),
        }
    }
}

/// One field of [`options!`]. Each key of `#[option(...)]` is a method.
#[doc(hidden)]
pub struct Field<T> {
    name: &'static str,
    default: Option<T>,
    described: Vec<(&'static str, Json)>,
}

macro_rules! bounds {
    ($($key:ident)*) => {$(
        pub fn $key(self, bound: impl Into<f64>) -> Self {
            self.with(stringify!($key), Json::Float(bound.into()))
        }
    )*};
}

#[doc(hidden)]
impl<T: OptionValue> Field<T> {
    pub fn new(name: &'static str) -> Self {
        Self {
            name: name.trim_start_matches("r#"),
            default: None,
            described: Vec::new(),
        }
    }

    pub fn default(self, value: T) -> Self {
        Self {
            default: Some(value),
            ..self
        }
    }

    bounds!(min max above below);

    pub fn choices<const N: usize>(self, words: [&str; N]) -> Self {
        self.with("choices", Json::texts(&words))
    }

    pub fn example(self, value: T) -> Self {
        self.with("example", value.to_json())
    }

    pub fn example_json(self, json: &'static str) -> Self {
        self.with("example", Json::Verbatim(json))
    }

    pub fn null(self, value: T) -> Self {
        self.with("null", value.to_json())
    }

    pub fn describe(mut self, doc: &str) -> Json {
        self.described.extend([
            ("name", Json::text(self.name)),
            ("type", Json::text(T::TYPE)),
            ("doc", Json::text(doc)),
            (
                "required",
                Json::Bool(T::REQUIRED && self.default.is_none()),
            ),
            ("default", self.default.to_json()),
            ("fields", Json::List(T::fields())),
        ]);
        Json::Object(self.described)
    }

    pub fn read(self, options: Record) -> T {
        match (options.has(self.name), self.default) {
            (false, Some(default)) => default,
            (false, None) if T::REQUIRED => fail!("option {:?} is required", self.name),
            _ => T::read(options, self.name),
        }
    }

    fn with(mut self, key: &'static str, value: Json) -> Self {
        self.described.push((key, value));
        self
    }
}
