//! Renders a machine's snapshot as a CycloneDX 1.6 SBOM.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value, json};
use skep_advisories::format_purl;
use skep_query::inventory::EndpointSnapshot;
use skep_shared::{PackageVersion, naming, record::Observation, text::truncate_with_hash};
use uuid::Uuid;

/// The limit in the CycloneDX schema.
const MAX_VERSION_BYTES: usize = 1024;

pub struct Sbom {
    pub document: Value,
    pub component_count: usize,
    /// The reasons why the machine may have had more packages. The document contains them too.
    pub coverage_warnings: Vec<String>,
}

pub fn build_sbom(snapshot: &EndpointSnapshot) -> Sbom {
    let coverage_warnings = format_coverage_warnings(snapshot);
    let components = build_components(&snapshot.packages);
    let component_count = components.len();
    // No scan reads every kind of package, so the aggregate is never "complete".
    let aggregate = if coverage_warnings.is_empty() { "unknown" } else { "incomplete" };
    let document = json!({
        "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": Uuid::new_v4().urn().to_string(),
        "version": 1,
        "metadata": {
            "timestamp": snapshot.generated_at.0.strftime("%FT%TZ").to_string(),
            "tools": {"components": [{"type": "application", "name": "skep", "version": env!("CARGO_PKG_VERSION")}]},
            "component": build_device_component(snapshot, &coverage_warnings),
        },
        "components": components,
        "compositions": [{"aggregate": aggregate, "assemblies": ["machine"]}],
    });
    Sbom { document, component_count, coverage_warnings }
}

fn format_coverage_warnings(snapshot: &EndpointSnapshot) -> Vec<String> {
    let mut warnings = snapshot.gaps.iter().map(ToString::to_string).collect_vec();
    for profile in &snapshot.profiles_with_later_run {
        warnings.push(format!("{profile}: a later scan was incomplete, and packages that only it saw are omitted"));
    }
    for issue in &snapshot.health_issues {
        warnings.push(format!("the store is not up to date: {issue}"));
    }
    warnings
}

fn build_device_component(snapshot: &EndpointSnapshot, coverage_warnings: &[String]) -> Value {
    let mut properties = vec![
        ("id", snapshot.endpoint_id.to_string()),
        ("owner", snapshot.owner.to_string()),
        ("team", snapshot.team.to_string()),
        ("as_of", snapshot.as_of.to_string()),
    ];
    for (stream, run) in &snapshot.runs {
        properties.push(("scan", format!("{stream} at {}, run {}", run.time, run.run_id)));
    }
    properties.extend(coverage_warnings.iter().map(|warning| ("doubt", warning.clone())));
    let name = if snapshot.hostname.is_empty() { &*snapshot.endpoint_id } else { &snapshot.hostname };
    json!({"type": "device", "bom-ref": "machine", "name": name, "properties": build_properties(properties)})
}

/// Builds one component for each purl, in purl order. A package that has no purl is identified by its name and version.
fn build_components(observations: &[Observation]) -> Vec<Value> {
    let mut observations_by_reference: BTreeMap<String, Vec<&Observation>> = BTreeMap::new();
    for observation in observations {
        let purl =
            format_purl(to_published_package(observation), &observation.qualifier(), observation.requested_spec());
        let reference = purl.unwrap_or_else(|| observation.location.package().to_string());
        observations_by_reference.entry(reference).or_default().push(observation);
    }
    observations_by_reference.iter().map(|(reference, observations)| build_component(reference, observations)).collect()
}

/// `observations` is not empty.
fn build_component(reference: &str, observations: &[&Observation]) -> Value {
    let first = observations[0];
    let (name, version) =
        naming::resolve_published_name(to_published_package(first), first.qualifier().launcher, first.requested_spec());
    let mut component = json!({"type": "library", "bom-ref": reference, "name": name});
    if !version.is_empty() {
        component["version"] = truncate_with_hash(version, MAX_VERSION_BYTES).into();
    }
    if reference.starts_with("pkg:") {
        component["purl"] = reference.into();
    }

    let mut properties = BTreeSet::new();
    let mut source_files = BTreeSet::new();
    for observation in observations {
        source_files.insert(observation.location.source_file.as_str());
        properties.extend([
            ("ecosystem", observation.location.ecosystem.to_string()),
            ("evidence", observation.evidence_kind().to_string()),
            ("title", observation.title().unwrap_or_default().into()),
            ("requested_spec", observation.requested_spec().into()),
        ]);
        if observation.package().is_some_and(|package| package.has_lifecycle_scripts) {
            properties.insert(("has_lifecycle_scripts", "true".into()));
        }
    }
    let occurrences = source_files.into_iter().map(|source_file| json!({"location": source_file}));
    component["properties"] = build_properties(properties);
    component["evidence"] = json!({"occurrences": Value::from_iter(occurrences)});
    component
}

/// Prefixes each name with `skep:`, and omits empty values.
fn build_properties(properties: impl IntoIterator<Item = (&'static str, String)>) -> Value {
    properties
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| json!({"name": format!("skep:{name}"), "value": value}))
        .collect()
}

/// Returns the package with the letter case that its registry uses.
fn to_published_package(observation: &Observation) -> PackageVersion<&str> {
    let package_name = observation.package().map_or("", |package| &package.package_name);
    observation.location.package_with_name_case(package_name)
}
