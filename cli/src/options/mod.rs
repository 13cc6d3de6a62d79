//! Option groups that several commands share, and their conversion to the service layer's types.

mod coverage;
mod decision;
mod device_ids;
mod exposure_query;
mod filters;
mod lists;

use clap::builder::{PossibleValuesParser, TypedValueParser};

pub use self::{
    coverage::TtlArgs,
    decision::{ReasonArgs, StreamSelectorArgs},
    device_ids::DeviceIdArgs,
    exposure_query::ExposureQueryArgs,
    filters::{EndpointFilterArgs, FleetFilterArgs, PackageFilterArgs, StreamFilterArgs, matches_filter_values},
    lists::{ListPathArgs, ListSelectionArgs},
};

/// Creates a case-insensitive parser for the names of `values`, which `--help` lists.
pub fn create_enum_parser<T>(values: impl IntoIterator<Item = &'static T>) -> impl TypedValueParser<Value = T>
where
    T: Copy + Into<&'static str> + Send + Sync + 'static,
{
    let values: Vec<T> = values.into_iter().copied().collect();
    PossibleValuesParser::new(values.iter().map(|&value| value.into())).try_map(move |name| {
        values.iter().copied().find(|&value| name.eq_ignore_ascii_case(value.into())).ok_or("unknown value")
    })
}
