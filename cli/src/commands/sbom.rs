//! `skep sbom`: exports one machine's packages as CycloneDX.

use std::io::Write;

use anyhow::Result;
use skep_output::{cyclonedx::build_sbom, export::write_json};
use skep_query::{QueryService, time_parse};
use skep_shared::{Time, text::format_count};

use crate::{
    options::TtlArgs,
    output::{create_buffered_stdout, print_status},
};

/// Write a machine's packages as CycloneDX JSON, for an auditor or a vulnerability scanner
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep sbom laptop-7 > laptop-7.cdx.json
  skep sbom laptop-7 --as-of '2027-01-02 15:00' | grype")]
pub struct SbomArgs {
    /// An id or a host name
    machine: String,

    /// Export its packages at this time: 2027-01-02 (its start, in UTC), RFC 3339, or '3 days ago'
    #[arg(long, value_name = "TIME", value_parser = time_parse::parse_as_of_time)]
    as_of: Option<Time>,

    #[command(flatten)]
    ttls: TtlArgs,
}

impl SbomArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        let endpoint_id = query.resolve_endpoint_id(&self.machine).await?;
        let snapshot = query.load_endpoint_snapshot(&endpoint_id, self.as_of, &self.ttls.to_requirements()).await?;
        let sbom = build_sbom(&snapshot);
        let mut stdout = create_buffered_stdout();
        write_json(&mut stdout, &sbom.document)?;
        writeln!(stdout)?;
        stdout.flush()?;
        print_status!("Wrote {} of {endpoint_id}.", format_count(sbom.component_count, "package"));
        for warning in &sbom.coverage_warnings {
            print_status!("It may have had more: {warning}.");
        }
        Ok(())
    }
}
