//! The options that filter a listing by machine, team, profile or package.
//!
//! A listing accepts a name that matches several machines, or none. A decision requires exactly one.

use anyhow::Result;
use skep_advisories::{PackagePattern, VersionSet};
use skep_query::{QueryFilter, QueryService};
use skep_shared::EndpointId;

use crate::output::print_status;

#[derive(clap::Args)]
pub struct EndpointFilterArgs {
    /// Only this machine, by id or host name
    #[arg(long, value_name = "MACHINE")]
    endpoint: Option<String>,
}

/// One machine, or the machines of one team.
#[derive(clap::Args)]
pub struct FleetFilterArgs {
    #[command(flatten)]
    endpoint_filter: EndpointFilterArgs,

    /// Only the machines that are or were in this team, by its full name
    #[arg(long, conflicts_with = "endpoint")]
    team: Option<String>,
}

#[derive(clap::Args)]
pub struct StreamFilterArgs {
    #[command(flatten)]
    fleet_filter: FleetFilterArgs,

    /// Only this profile: baseline, project or deep
    #[arg(long)]
    profile: Option<String>,
}

#[derive(clap::Args)]
pub struct PackageFilterArgs {
    /// Only this ecosystem, such as npm or pypi
    #[arg(long)]
    pub ecosystem: Option<String>,

    /// Only this package, or every package of @scope/*
    #[arg(long)]
    pub name: Option<String>,

    /// Only this version, or range of versions
    #[arg(long)]
    pub version: Option<String>,
}

impl EndpointFilterArgs {
    pub fn is_set(&self) -> bool {
        self.endpoint.is_some()
    }

    /// Selects every machine that has the name, and prints a notice if there is none.
    pub async fn resolve_filter(&self, query: &QueryService) -> Result<QueryFilter> {
        let Some(name) = &self.endpoint else { return Ok(QueryFilter::default()) };
        let mut endpoint_ids = query.find_endpoints_by_name(name).await?;
        if endpoint_ids.is_empty() {
            print_status!("No machine has reported as {name:?}, so nothing is known of it.");
            // Raw may still have records with this id.
            endpoint_ids.insert(name.as_str().into());
        }
        Ok(QueryFilter { endpoint_ids: Some(endpoint_ids), ..QueryFilter::default() })
    }

    /// Resolves `--endpoint`, if it was given, to exactly one machine.
    pub async fn resolve_endpoint_id(&self, query: &QueryService) -> Result<Option<EndpointId>> {
        let Some(name) = &self.endpoint else { return Ok(None) };
        Ok(Some(query.resolve_endpoint_id(name).await?))
    }

    /// Like [`Self::resolve_filter`], but fails unless `--endpoint` names exactly one machine.
    pub async fn resolve_filter_strict(&self, query: &QueryService) -> Result<QueryFilter> {
        let endpoint_id = self.resolve_endpoint_id(query).await?;
        Ok(QueryFilter { endpoint_ids: endpoint_id.map(|id| [id].into()), ..QueryFilter::default() })
    }
}

impl FleetFilterArgs {
    pub async fn resolve_filter(&self, query: &QueryService) -> Result<QueryFilter> {
        match &self.team {
            Some(team) => Ok(QueryFilter {
                endpoint_ids: Some(query.find_endpoints_by_team(team).await?),
                ..QueryFilter::default()
            }),
            None => self.endpoint_filter.resolve_filter(query).await,
        }
    }

    /// See [`EndpointFilterArgs::resolve_filter_strict`].
    pub async fn resolve_filter_strict(&self, query: &QueryService) -> Result<QueryFilter> {
        if self.is_single_endpoint() {
            self.endpoint_filter.resolve_filter_strict(query).await
        } else {
            self.resolve_filter(query).await
        }
    }

    pub fn is_single_endpoint(&self) -> bool {
        self.endpoint_filter.is_set()
    }

    /// Describes the selected machines. Returns `None` for the entire fleet.
    pub fn format_description(&self) -> Option<String> {
        match &self.team {
            Some(team) => Some(format!("the team {team}")),
            None => self.endpoint_filter.endpoint.clone(),
        }
    }
}

impl StreamFilterArgs {
    /// Lists the name and value of each option that was given.
    pub fn list_options(&self) -> Vec<(&'static str, String)> {
        let Self { fleet_filter: FleetFilterArgs { endpoint_filter: EndpointFilterArgs { endpoint }, team }, profile } =
            self;
        list_given_options([("endpoint", endpoint), ("team", team), ("profile", profile)])
    }

    pub async fn resolve_filter(&self, query: &QueryService) -> Result<QueryFilter> {
        Ok(QueryFilter { profile: self.profile.clone(), ..self.fleet_filter.resolve_filter(query).await? })
    }

    pub async fn resolve_filter_with_package(
        &self,
        package_filter: &PackageFilterArgs,
        query: &QueryService,
    ) -> Result<QueryFilter> {
        let package = package_filter.resolve_pattern(query).await?;
        Ok(QueryFilter { package, ..self.resolve_filter(query).await? })
    }
}

impl PackageFilterArgs {
    /// Lists the name and value of each option that was given.
    pub fn list_options(&self) -> Vec<(&'static str, String)> {
        let Self { ecosystem, name, version } = self;
        list_given_options([("ecosystem", ecosystem), ("name", name), ("version", version)])
    }

    pub async fn resolve_pattern(&self, query: &QueryService) -> Result<PackagePattern> {
        if let Some(ecosystem) = &self.ecosystem {
            // Fails for an unknown ecosystem.
            query.resolve_ecosystem(ecosystem).await?;
        }
        let versions = self.version.as_deref().map(parse_version_filter).unwrap_or_default();
        Ok(PackagePattern::new(self.ecosystem.as_deref(), self.name.as_deref(), versions)?)
    }
}

/// A listing shows only what was requested, so `text` is matched literally unless it is an unambiguous version or
/// range.
fn parse_version_filter(text: &str) -> VersionSet {
    let versions = VersionSet::parse(text);
    if versions.is_ambiguous { VersionSet::from_exact(text) } else { versions }
}

fn list_given_options(options: [(&'static str, &Option<String>); 3]) -> Vec<(&'static str, String)> {
    options.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))).collect()
}

/// Returns `true` if `value` is among `allowed_values`, or if the option was not given and `allowed_values` is empty.
pub fn matches_filter_values<T: PartialEq>(allowed_values: &[T], value: &T) -> bool {
    allowed_values.is_empty() || allowed_values.contains(value)
}
