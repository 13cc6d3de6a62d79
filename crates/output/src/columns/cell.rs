//! One value of a listing, and its conversions from the types that rows contain.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use skep_shared::{Text, Time};

#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cell<'a> {
    Null,
    Text(Cow<'a, str>),
    Time(Time),
    List(Vec<Cow<'a, str>>),
    Json(Value),
}

pub fn to_list_cell<'a>(texts: impl IntoIterator<Item = &'a str>) -> Cell<'a> {
    Cell::List(texts.into_iter().map(Into::into).collect())
}

pub fn format_list_cell(values: &[impl ToString]) -> Cell<'static> {
    Cell::List(values.iter().map(|value| value.to_string().into()).collect())
}

impl From<String> for Cell<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a Text> for Cell<'a> {
    fn from(text: &'a Text) -> Self {
        text.as_str().into()
    }
}

impl<'a> From<&'a Vec<Text>> for Cell<'a> {
    fn from(texts: &'a Vec<Text>) -> Self {
        to_list_cell(texts.iter().map(Text::as_str))
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Copy + Into<Self>> From<&Option<T>> for Cell<'_> {
    fn from(value: &Option<T>) -> Self {
        (*value).into()
    }
}

impl From<Value> for Cell<'_> {
    fn from(value: Value) -> Self {
        Self::Json(value)
    }
}

/// Implements the conversions from a `Copy` type and from a reference to it.
macro_rules! impl_from_copy {
    ($($type:ty => $variant:ident),+) => {$(
        impl From<$type> for Cell<'_> {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }

        impl From<&$type> for Cell<'_> {
            fn from(value: &$type) -> Self {
                (*value).into()
            }
        }
    )+};
}
impl_from_copy!(Time => Time, bool => Json, u64 => Json, i64 => Json);
