//! The public spelling of each enum variant. Values are in declaration order, which several enums sort by.

use std::fmt::Display;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::json;
use strum::{VariantArray, VariantNames};

use super::assert_golden;

fn format_variants<T: VariantArray + Display>() -> String {
    T::VARIANTS.iter().join(" ")
}

fn format_variant_names<T: VariantNames>() -> String {
    T::VARIANTS.join(" ")
}

/// Returns the serde names of the variants of `T`, which serde lists in its error for an unknown variant.
fn format_serde_variants<T: DeserializeOwned>() -> String {
    let error = serde_json::from_value::<T>(json!("?")).err().unwrap().to_string();
    error.split('`').skip(3).step_by(2).join(" ")
}

#[test]
fn enum_values_are_unchanged() {
    use skep_promote::DiscrepancyKind;

    let verify_problems = [
        DiscrepancyKind::Missing,
        DiscrepancyKind::Different,
        DiscrepancyKind::Unexpected,
        DiscrepancyKind::Corrupt,
        DiscrepancyKind::NotProjected,
    ];
    let enums = [
        ("agent profile", format_serde_variants::<skep_agent::ScanProfile>()),
        ("agent scan result", format_serde_variants::<skep_agent::ScanOutcome>()),
        ("alert kind", format_variant_names::<skep_shared::alert::AlertKind>()),
        ("catalog schema", format_variants::<skep_advisories::catalog::CatalogSchemaVersion>()),
        ("change cause", format_variants::<skep_shared::projection::ChangeCause>()),
        ("check", format_variants::<skep_store::HealthCheck>()),
        ("coverage cause", format_variant_names::<skep_query::coverage::CoverageGapKind>()),
        ("during", format_variants::<skep_shared::projection::WindowPresence>()),
        ("evidence kind", format_variants::<skep_shared::record::EvidenceKind>()),
        ("freshness", format_variants::<skep_shared::tables::Freshness>()),
        ("index", format_variants::<skep_shared::tables::TableIndex>()),
        ("launcher", format_variant_names::<skep_shared::Launcher>()),
        ("lock", format_variant_names::<skep_store::backends::local::ProcessLock>()),
        ("match", format_variant_names::<skep_advisories::MatchConfidence>()),
        ("outcome", format_variants::<skep_shared::Outcome>()),
        ("receipt stop reason", format_serde_variants::<skep_land::AbortReason>()),
        ("standing", format_variants::<skep_query::CoverageStatus>()),
        ("state", format_variants::<skep_shared::State>()),
        ("table", format_variants::<skep_shared::tables::Table>()),
        ("verdict", format_variant_names::<skep_query::Verdict>()),
        ("verify problem", verify_problems.iter().join(" ")),
        ("version operator", format_variant_names::<skep_advisories::versions::VersionOperator>()),
        ("webhook style", format_variant_names::<skep_store::model::alerts::MessageFormat>()),
    ];
    assert_golden("enums.txt", &enums.map(|(name, values)| format!("{name}: {values}\n")).concat());
}
