//! An OSV mirror that changes while scans are being promoted, and that sometimes returns a corrupt body.

use async_trait::async_trait;
use skep_feed::{
    FeedError,
    web::{DownloadBody, DownloadResponse, HttpClient},
};
use skep_shared::{Time, text::content_hash_hex};
use skep_store::Clock;
use skep_test_support::{histories::PACKAGE_NAMES, osv::HttpFault};

use crate::{environment::Environment, fault_injection::FaultInjectingStore};

/// Never resolved: the fault-injecting store serves every request from memory.
pub const MIRROR_URL: &str = "https://osv.test";

const BODY_FAULTS: [HttpFault; 3] = [HttpFault::ErrorPage, HttpFault::EmptyBody, HttpFault::TruncatedBody];

impl Environment {
    /// Publishes, updates or withdraws an advisory for the one package name that no watched file lists.
    pub fn publish_osv_change(&self, change_index: usize) {
        let mut export = self.osv_export.lock().unwrap();
        let Time(now) = self.memory.now();
        export.now = Some(now);
        let ecosystem = self.scheduler.with_rng(|rng| ["npm", "npm", "Go"][rng.usize(..3)]);
        let version_suffix = self.scheduler.with_rng(|rng| ["@1", "@2", ""][rng.usize(..3)]);
        let advisory_id = format!("MAL-{ecosystem}-{}", self.scheduler.with_rng(|rng| rng.usize(..=change_index)));
        let is_published = export.records.contains_key(&(ecosystem.into(), advisory_id.clone()));
        if is_published && self.scheduler.draw_one_in(3) {
            export.withdraw_advisory(ecosystem, &advisory_id, ecosystem);
        } else {
            export.publish_advisory(ecosystem, &advisory_id, &format!("{}{version_suffix}", PACKAGE_NAMES[2]));
        }
    }
}

#[async_trait]
impl HttpClient for FaultInjectingStore {
    async fn get(&self, url: &str, cached_etag: Option<&str>, _max_bytes: u64) -> Result<DownloadResponse, FeedError> {
        let path = url.trim_start_matches(MIRROR_URL);
        let render_file = async { Ok(self.environment.osv_export.lock().unwrap().render_file(path)) };
        let Some(mut body) = self.schedule_call(render_file).await? else {
            return Ok(DownloadResponse::NotFound);
        };
        if self.environment.draw_fault(10) {
            let fault = self.environment.scheduler.with_rng(|rng| rng.choice(BODY_FAULTS)).unwrap();
            body = fault.corrupt_body(&body);
        }
        let etag = content_hash_hex(&body);
        if cached_etag == Some(&etag) {
            return Ok(DownloadResponse::NotModified);
        }
        Ok(DownloadResponse::Body(DownloadBody::new(&body, Some(etag)).unwrap()))
    }
}
