use std::fmt::{self, Display, Formatter, Write};

/// Just enough JSON for a module's description.
#[doc(hidden)]
pub enum Json {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(String),
    Verbatim(&'static str),
    List(Vec<Json>),
    Object(Vec<(&'static str, Json)>),
}

impl Json {
    pub(crate) fn text(text: &str) -> Self {
        Self::String(text.trim().into())
    }

    pub(crate) fn texts(texts: &[&str]) -> Self {
        Self::List(texts.iter().map(|text| Self::text(text)).collect())
    }
}

impl Display for Json {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { "," };
        match self {
            Self::Null => out.write_str("null"),
            Self::Bool(value) => value.fmt(out),
            Self::Int(value) => value.fmt(out),
            Self::Float(value) if value.is_finite() => value.fmt(out),
            Self::Float(value) => {
                crate::fail!("{value} cannot be a default or a bound; use an Option, or no bound")
            }
            Self::String(text) => {
                out.write_char('"')?;
                for c in text.chars() {
                    match c {
                        '\0'..' ' | '"' | '\\' => write!(out, "\\u{:04x}", u32::from(c))?,
                        _ => out.write_char(c)?,
                    }
                }
                out.write_char('"')
            }
            Self::Verbatim(json) => out.write_str(json),
            Self::List(items) => {
                out.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{item}", comma(index))?;
                }
                out.write_char(']')
            }
            Self::Object(members) => {
                out.write_char('{')?;
                for (index, (key, value)) in members.iter().enumerate() {
                    write!(out, "{}\"{key}\":{value}", comma(index))?;
                }
                out.write_char('}')
            }
        }
    }
}
