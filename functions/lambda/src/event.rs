//! Parses S3 events, which arrive directly or as the bodies of SQS messages.
//!
//! Parsing never fails: a malformed event becomes a message that has already failed.

use aws_lambda_events::{
    s3::S3Object,
    sqs::{SqsEvent, SqsMessage},
};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use skep_store::{Error, PromoteRequest, Result};

/// One S3 event. It succeeds or fails as a unit.
#[derive(Debug, Default)]
pub struct EventMessage {
    /// The objects that were created.
    pub objects: Vec<ObjectRef>,
    /// Requests that cannot be expressed as an S3 event record.
    pub promote_requests: Vec<PromoteRequest>,
    /// The first error in parsing or processing the message.
    pub(crate) failure: Option<Error>,
    /// `None` if the event did not come through SQS.
    pub(crate) delivery: Option<SqsDelivery>,
}

/// An object in the function's configured bucket. The bucket that the event names is ignored.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectRef {
    pub key: String,
    pub version_id: Option<String>,
}

#[derive(Debug)]
pub(crate) struct SqsDelivery {
    pub message_id: String,
    pub receipt_handle: String,
    pub receive_count: u32,
}

/// The subset of an S3 event that skep reads. The type in `aws_lambda_events` requires fields that `land` omits.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3EventPayload {
    records: Option<Vec<S3EventPayloadRecord>>,
    event: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct S3EventPayloadRecord {
    event_name: Option<String>,
    s3: Option<S3EventPayloadEntity>,
    #[serde(rename = "skep")]
    promote_request: Option<PromoteRequest>,
}

#[derive(Deserialize)]
struct S3EventPayloadEntity {
    object: S3Object,
}

impl SqsDelivery {
    pub fn is_retry(&self) -> bool {
        self.receive_count > 1
    }
}

impl EventMessage {
    /// Parses the payload of an invocation into its messages.
    pub(crate) fn parse_all(event: &Value) -> Vec<Self> {
        // A direct S3 event also deserializes as an `SqsEvent`, but its records have no body.
        if let Ok(sqs_event) = SqsEvent::deserialize(event)
            && sqs_event.records.iter().all(|record| record.body.is_some())
        {
            return sqs_event.records.into_iter().map(Self::from_sqs_message).collect();
        }
        vec![Self::new(S3EventPayload::deserialize(event), None)]
    }

    fn from_sqs_message(message: SqsMessage) -> Self {
        let receive_count = message.attributes.get("ApproximateReceiveCount").and_then(|count| count.parse().ok());
        let delivery = SqsDelivery {
            message_id: message.message_id.unwrap_or_default(),
            receipt_handle: message.receipt_handle.unwrap_or_default(),
            receive_count: receive_count.unwrap_or(1),
        };
        Self::new(serde_json::from_str(&message.body.unwrap_or_default()), Some(delivery))
    }

    fn new(payload: serde_json::Result<S3EventPayload>, delivery: Option<SqsDelivery>) -> Self {
        match payload.map_err(build_malformed_event_error).and_then(Self::from_payload) {
            Ok(message) => Self { delivery, ..message },
            Err(error) => Self { delivery, failure: Some(error), ..Self::default() },
        }
    }

    fn from_payload(payload: S3EventPayload) -> Result<Self> {
        let mut message = Self::default();
        // S3 sends a test event once, when the notification is configured.
        if payload.event.as_deref() == Some("s3:TestEvent") {
            return Ok(message);
        }
        let records = payload.records.ok_or_else(|| build_malformed_event_error("it has no Records"))?;
        for S3EventPayloadRecord { event_name, s3, promote_request } in records {
            if let Some(request) = promote_request {
                message.promote_requests.push(request);
            } else if event_name.is_none_or(|name| name.contains("ObjectCreated")) {
                let object = s3.map(|entity| entity.object).unwrap_or_default();
                let encoded_key = object.key.ok_or_else(|| build_malformed_event_error("a record names no object"))?;
                message.objects.push(ObjectRef { key: decode_key(&encoded_key)?, version_id: object.version_id });
            }
        }
        Ok(message)
    }

    /// Returns `true` if SQS has delivered the message before.
    pub fn is_retry(&self) -> bool {
        self.delivery.as_ref().is_some_and(SqsDelivery::is_retry)
    }

    /// Records the result of one processing step. Only the first error is retained.
    pub fn record_result(&mut self, result: Result<()>) {
        if self.failure.is_none() {
            self.failure = result.err();
        }
    }
}

/// Reverses the form encoding that S3 applies to the keys in events.
fn decode_key(encoded_key: &str) -> Result<String> {
    let key_with_spaces = encoded_key.replace('+', " ");
    let key = percent_decode_str(&key_with_spaces).decode_utf8().map_err(build_malformed_event_error)?;
    Ok(key.into())
}

fn build_malformed_event_error(cause: impl std::fmt::Display) -> Error {
    Error::corrupt("the event", cause)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_s3_event(event_name: &str, key: &str) -> Value {
        let entity = json!({"bucket": {"name": "b"}, "object": {"key": key, "versionId": "v"}});
        json!({"Records": [{"eventName": event_name, "s3": entity}]})
    }

    #[test]
    fn object_key_is_form_decoded() {
        let event = build_s3_event("ObjectCreated:CompleteMultipartUpload", "fleet/a+b%2B%C3%A9");
        let expected = ObjectRef { key: "fleet/a b+é".into(), version_id: Some("v".into()) };
        assert_eq!(EventMessage::parse_all(&event)[0].objects, [expected]);
    }

    #[test]
    fn sqs_messages_are_parsed_independently() {
        let bodies = [
            build_s3_event("ObjectCreated:Copy", "k").to_string(),
            build_s3_event("ObjectRemoved:Delete", "k").to_string(),
            json!({"Event": "s3:TestEvent"}).to_string(),
            "not JSON".into(),
        ];
        let records = bodies.map(|body| json!({"messageId": "m", "receiptHandle": "h", "body": body}));
        let messages = EventMessage::parse_all(&json!({"Records": records}));
        let object_counts: Vec<_> =
            messages.iter().map(|message| message.failure.is_none().then_some(message.objects.len())).collect();
        assert_eq!(object_counts, [Some(1), Some(0), Some(0), None]);
    }
}
