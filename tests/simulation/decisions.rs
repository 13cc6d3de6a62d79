//! The random operator decisions and scope records of the `Decisions` workload.

use fastrand::Rng;
use itertools::Itertools;
use jiff::SignedDuration;
use serde_json::{Value, json};
use skep_actions::{ActionError, ActionService, AllowRequest};
use skep_advisories::{AdvisoryList, ListFiles};
use skep_query::QueryFilter;
use skep_shared::{
    EndpointId,
    decision::{DecisionAction, StreamSelector},
    naming::SCANNED_ECOSYSTEMS,
};
use skep_test_support::{histories::PACKAGE_NAMES, scan_builder::merge_json};

/// The endpoints and runs of a history that decisions can refer to.
pub struct DecisionTargets {
    /// At least two. Only the first two are ever merged.
    pub endpoint_ids: Vec<EndpointId>,
    runs: Vec<(EndpointId, String)>,
}

impl DecisionTargets {
    pub fn from_lines(lines: &[String]) -> Self {
        let records = lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let runs = records.filter_map(|record| {
            let endpoint_id = EndpointId::from_device_id_or_hostname(
                record["endpoint"]["device_id"].as_str()?,
                record["endpoint"]["hostname"].as_str()?,
            )?;
            Some((endpoint_id, record["run_id"].as_str()?.to_owned()))
        });
        let runs = runs.unique().collect_vec();
        let endpoint_ids =
            runs.iter().map(|(endpoint_id, _)| endpoint_id.clone()).unique().pad_using(2, |_| "SPARE".into()).collect();
        Self { endpoint_ids, runs }
    }

    /// Submits the decision that `seed` selects. The store may reject it, for example if there is nothing to undo.
    pub async fn submit_random_decision(&self, operator: &ActionService, seed: u64) -> Result<(), ActionError> {
        let mut rng = Rng::with_seed(seed);
        let endpoint_id = rng.choice(&self.endpoint_ids).unwrap().clone();
        let action = match rng.u8(..10) {
            0 => {
                let old_index = rng.usize(..2);
                let old_id = self.endpoint_ids[old_index].clone();
                let new_id = self.endpoint_ids[1 - old_index].clone();
                DecisionAction::Merge { old_id, new_id, last_run_at: None }
            }
            1 => {
                let Some((endpoint_id, run_id)) = rng.choice(&self.runs) else { return Ok(()) };
                DecisionAction::Void { endpoint_id: endpoint_id.clone(), run_id: run_id.as_str().into() }
            }
            2 => DecisionAction::Retire { selector: StreamSelector { endpoint_id, profile: None, uid: None } },
            3 | 4 => {
                let expires_at = operator.query.store().clock.now() + SignedDuration::from_mins(rng.i64(5..40));
                let request = AllowRequest {
                    spec: rng.choice(PACKAGE_NAMES).unwrap().into(),
                    expires_at: rng.bool().then_some(expires_at),
                    endpoint_id: rng.bool().then_some(endpoint_id),
                    path: (rng.u8(..3) == 0).then(|| "/code/x".into()),
                    advisory_ids: Vec::new(),
                    reason: "ours".into(),
                };
                operator.add_exception(request).await?;
                return Ok(());
            }
            5 | 6 => {
                let list = AdvisoryList::parse(
                    &ListFiles::from_file("all", PACKAGE_NAMES.join("\n")),
                    None,
                    operator.query.store().clock.now(),
                )
                .unwrap();
                let filter = QueryFilter { endpoint_ids: Some([endpoint_id].into()), ..QueryFilter::default() };
                operator.resolve_exposures(list, filter, true, "reimaged").await?;
                return Ok(());
            }
            _ => {
                // Decisions 1 and 2 add the watched lists, and are never undone.
                let position = operator.query.store().decisions.load_state().await?.position;
                let decision_number = rng.u64(3..=position.max(3));
                operator.undo_decision(decision_number, "mistake").await?;
                return Ok(());
            }
        };
        operator.submit_decision(action, "test").await?;
        Ok(())
    }
}

/// Adds a scope record to most runs in `lines`. A record whose `accounts` omits a uid retires that uid's streams.
pub fn add_scope_records(rng: &mut Rng, lines: Vec<String>) -> Vec<String> {
    let mut output_lines = Vec::new();
    for line in lines {
        let record: Value = serde_json::from_str(&line).unwrap();
        if record["record_type"] == "scan_summary" && rng.u8(..4) > 0 {
            let accounts = [Value::Null, json!([{"uid": "501", "name": "ana"}]), json!([{"uid": "0", "name": "root"}])];
            let scope = json!({
                "record_type": "skep_scope", "record_id": null, "scope_version": 1, "ecosystems": SCANNED_ECOSYSTEMS,
                "covers": rng.choice([["/"], ["/code"], ["/code/x"]]), "ended_by_itself": rng.u8(..8) > 0,
                "accounts": rng.choice(accounts), "scans_lost": rng.u8(..2),
            });
            output_lines.push(merge_json(record, scope).to_string());
        }
        output_lines.push(line);
    }
    output_lines
}
