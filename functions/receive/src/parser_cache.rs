//! Retains the parsers of recent senders. A scan mostly repeats the packages of the previous scan, so a parser that
//! has seen the sender's lines is faster.

use std::num::NonZeroUsize;

use lru::LruCache;
use skep_shared::{EndpointId, record::RecordParser};

pub(crate) struct ParserCache {
    /// Keyed by sender and serial number: batches with the fleet key are parsed concurrently under the sender `None`,
    /// so one sender can have several parsers.
    parsers: LruCache<(Option<EndpointId>, u64), RecordParser>,
    next_serial_number: u64,
}

impl ParserCache {
    pub fn new(capacity: NonZeroUsize) -> Self {
        Self { parsers: LruCache::new(capacity), next_serial_number: 0 }
    }

    /// Removes and returns the most recently used parser of `device_id`, or returns a new parser.
    pub fn take_parser(&mut self, device_id: Option<&EndpointId>) -> RecordParser {
        let key = self.parsers.iter().map(|(key, _)| key).find(|(sender, _)| sender.as_ref() == device_id).cloned();
        key.and_then(|key| self.parsers.pop(&key)).unwrap_or_default()
    }

    pub fn return_parser(&mut self, device_id: Option<&EndpointId>, parser: RecordParser) {
        self.parsers.put((device_id.cloned(), self.next_serial_number), parser);
        self.next_serial_number += 1;
    }
}
