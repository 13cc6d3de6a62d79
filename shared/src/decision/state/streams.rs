//! The decisions that override streams: voided runs, accepted empty runs, retirements and resolutions.
//!
//! An override is stored under the endpoint id that its decision named, and is mapped to a machine when it is read.

use std::collections::BTreeMap;

use crate::{
    EndpointId, StreamId,
    decision::{Decision, DecisionAction, DeviceInventory, Resolution, StreamOverride, StreamOverrides},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamOverrideState {
    /// The overrides of each endpoint id, in log order.
    pub overrides_by_endpoint: BTreeMap<EndpointId, Vec<StreamOverride>>,
}

impl StreamOverrideState {
    pub(super) fn apply(&mut self, decision: &Decision) {
        match &decision.action {
            DecisionAction::Resolve { resolutions } => {
                for (endpoint_id, resolution) in resolutions {
                    self.add_override(endpoint_id, StreamOverride::Resolve { resolution: resolution.clone() });
                }
            }
            DecisionAction::Retire { selector } => {
                let retired_at = decision.decided_at;
                self.add_override(
                    &selector.endpoint_id,
                    StreamOverride::Retire { selector: selector.clone(), retired_at },
                );
            }
            DecisionAction::AcceptEmpty { selector } => {
                self.add_override(&selector.endpoint_id, StreamOverride::AcceptEmpty { selector: selector.clone() });
            }
            DecisionAction::Void { endpoint_id, run_id } => {
                self.add_override(endpoint_id, StreamOverride::Void { run_id: run_id.clone() });
            }
            _ => {}
        }
    }

    fn add_override(&mut self, endpoint_id: &EndpointId, stream_override: StreamOverride) {
        self.overrides_by_endpoint.entry(endpoint_id.clone()).or_default().push(stream_override);
    }

    pub(super) fn compute_overrides(&self, stream: &StreamId, inventory: &DeviceInventory) -> StreamOverrides {
        let source_endpoint_ids = inventory.list_source_endpoint_ids(&stream.endpoint_id);
        let mut overrides = StreamOverrides::default();
        // A decision that named a machine by its host id or by a merged id also applies under its current id.
        for source_id in &source_endpoint_ids {
            for stream_override in self.overrides_by_endpoint.get(source_id).into_iter().flatten() {
                match stream_override {
                    StreamOverride::Void { run_id } => {
                        overrides.voided_run_ids.insert(run_id.clone());
                    }
                    StreamOverride::AcceptEmpty { selector } => {
                        overrides.accepts_empty |= selector.matches_stream(stream)
                    }
                    StreamOverride::Retire { selector, retired_at } => {
                        // A merged id was retired because the id had stopped reporting, not the machine.
                        if !inventory.is_merged(source_id) && selector.matches_stream(stream) {
                            overrides.retired_at = overrides.retired_at.max(Some(*retired_at));
                        }
                    }
                    StreamOverride::Resolve { resolution: Resolution { ingested_through, packages } } => {
                        for package in packages {
                            let latest =
                                overrides.resolved_packages.entry(package.clone()).or_insert(*ingested_through);
                            *latest = (*ingested_through).max(*latest);
                        }
                    }
                }
            }
        }
        StreamOverrides { source_endpoint_ids, ..overrides }
    }
}
