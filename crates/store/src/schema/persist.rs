//! [`Persist`], the conversion between a domain type and its schema type, and the macro that declares both directions.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use skep_shared::{EndpointId, Profile, RunId, Text, Time};

/// A domain type that is stored as `Schema`.
pub(crate) trait Persist {
    type Schema;

    fn to_schema(&self) -> Self::Schema;
    fn from_schema(schema: Self::Schema) -> Self;
}

/// Declares the schema type of a struct or enum that has the same fields and variants as its domain type.
///
/// Each field and variant has its stored name as a literal, so renaming an identifier never changes stored data.
macro_rules! persisted {
    ($(#[$meta:meta])* struct $schema:ident for $domain:path {
        $($(#[$field_meta:meta])* $field:ident as $name:literal: $type:ty,)+
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub(crate) struct $schema { $($(#[$field_meta])* #[serde(rename = $name)] pub $field: $type,)+ }

        impl $crate::schema::Persist for $domain {
            type Schema = $schema;

            fn to_schema(&self) -> $schema {
                $schema { $($field: $crate::schema::Persist::to_schema(&self.$field),)+ }
            }

            fn from_schema(schema: $schema) -> Self {
                Self { $($field: $crate::schema::Persist::from_schema(schema.$field),)+ }
            }
        }
    };
    (enum $schema:ident for $domain:path { $($variant:ident as $name:literal,)+ }) => {
        #[derive(PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub(crate) enum $schema { $(#[serde(rename = $name)] $variant,)+ }

        impl $crate::schema::Persist for $domain {
            type Schema = $schema;

            fn to_schema(&self) -> $schema {
                match self { $(Self::$variant => $schema::$variant,)+ }
            }

            fn from_schema(schema: $schema) -> Self {
                match schema { $($schema::$variant => Self::$variant,)+ }
            }
        }
    };
    ($(#[$meta:meta])* enum $schema:ident for $domain:path {
        $($variant:ident as $name:literal { $($field:ident as $field_name:literal: $type:ty),* $(,)? },)+
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub(crate) enum $schema {
            $(#[serde(rename = $name)] $variant { $(#[serde(rename = $field_name)] $field: $type),* },)+
        }

        impl $crate::schema::Persist for $domain {
            type Schema = $schema;

            fn to_schema(&self) -> $schema {
                match self {
                    $(Self::$variant { $($field),* } => {
                        $schema::$variant { $($field: $crate::schema::Persist::to_schema($field)),* }
                    })+
                }
            }

            fn from_schema(schema: $schema) -> Self {
                match schema {
                    $($schema::$variant { $($field),* } => {
                        Self::$variant { $($field: $crate::schema::Persist::from_schema($field)),* }
                    })+
                }
            }
        }
    };
}
pub(crate) use persisted;

/// Implements [`Persist`] for types whose own serialization is the stored format.
macro_rules! persisted_unchanged {
    ($($type:ty),+) => {$(
        impl Persist for $type {
            type Schema = Self;

            fn to_schema(&self) -> Self {
                self.clone()
            }

            fn from_schema(schema: Self) -> Self {
                schema
            }
        }
    )+};
}
persisted_unchanged!(
    bool,
    u32,
    u64,
    usize,
    i64,
    String,
    Text,
    Time,
    EndpointId,
    Profile,
    RunId,
    roaring::RoaringBitmap
);

impl<T: Persist> Persist for Arc<T> {
    type Schema = T::Schema;

    fn to_schema(&self) -> T::Schema {
        T::to_schema(self)
    }

    fn from_schema(schema: T::Schema) -> Self {
        T::from_schema(schema).into()
    }
}

impl<T: Persist> Persist for Option<T> {
    type Schema = Option<T::Schema>;

    fn to_schema(&self) -> Self::Schema {
        self.as_ref().map(T::to_schema)
    }

    fn from_schema(schema: Self::Schema) -> Self {
        schema.map(T::from_schema)
    }
}

impl<A: Persist, B: Persist> Persist for (A, B) {
    type Schema = (A::Schema, B::Schema);

    fn to_schema(&self) -> Self::Schema {
        let (first, second) = self;
        (first.to_schema(), second.to_schema())
    }

    fn from_schema((first, second): Self::Schema) -> Self {
        (A::from_schema(first), B::from_schema(second))
    }
}

impl<T: Persist> Persist for Vec<T> {
    type Schema = Vec<T::Schema>;

    fn to_schema(&self) -> Self::Schema {
        self.iter().map(T::to_schema).collect()
    }

    fn from_schema(schema: Self::Schema) -> Self {
        schema.into_iter().map(T::from_schema).collect()
    }
}

impl<T: Persist + Ord> Persist for BTreeSet<T> {
    type Schema = Vec<T::Schema>;

    fn to_schema(&self) -> Self::Schema {
        self.iter().map(T::to_schema).collect()
    }

    fn from_schema(schema: Self::Schema) -> Self {
        schema.into_iter().map(T::from_schema).collect()
    }
}

impl<K: Persist<Schema: Ord> + Ord, V: Persist> Persist for BTreeMap<K, V> {
    type Schema = BTreeMap<K::Schema, V::Schema>;

    fn to_schema(&self) -> Self::Schema {
        self.iter().map(|(key, value)| (key.to_schema(), value.to_schema())).collect()
    }

    fn from_schema(schema: Self::Schema) -> Self {
        schema.into_iter().map(|(key, value)| (K::from_schema(key), V::from_schema(value))).collect()
    }
}
