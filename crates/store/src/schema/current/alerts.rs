//! Alerts, their delivery state and their destinations, in JSON. Fields that format 2 does not have get a default.

use std::collections::BTreeMap;

use skep_shared::{EndpointId, Text, Time, alert};

use super::records::{EvidenceKind, PackageVersion, State};
use crate::{model::alerts, schema::persisted};

persisted! {
    struct OutboxEntry for alerts::OutboxEntry {
        alert as "alert": Alert,
        queued_at as "queued_at": Time,
        failure_count as "failures": u32,
        next_attempt_at as "due": Time,
        last_error as "cause": String,
        #[serde(default)]
        delivered_messages as "taken": BTreeMap<String, Vec<usize>>,
        #[serde(default)]
        is_held_for_digest as "is_held": bool,
        sent_at as "sent_at": Option<Time>,
    }
}

persisted! {
    struct Alert for alert::Alert {
        id as "id": String,
        #[serde(default = "default_alert_kind")]
        kind as "kind": AlertKind,
        headline as "headline": String,
        lines as "lines": Vec<String>,
        #[serde(default)]
        events as "events": Vec<AlertEvent>,
    }
}

persisted! {
    enum AlertKind for alert::AlertKind {
        Scan as "scan",
        List as "list",
        Withdrawn as "withdrawn",
        ExceptionEnded as "exception_ended",
        Decision as "decision",
        Silent as "silent",
        Notice as "notice",
    }
}

persisted! {
    struct AlertEvent for alert::AlertEvent {
        endpoint_id as "endpoint_id": EndpointId,
        hostname as "hostname": Text,
        owner as "owner": String,
        team as "team": Text,
        package_match as "found": Option<AlertMatch>,
    }
}

persisted! {
    struct AlertMatch for alert::AlertMatch {
        package as "package": PackageVersion,
        state as "state": State,
        match_kind as "matched": Text,
        evidence as "evidence": Vec<EvidenceKind>,
        paths as "paths": Vec<Text>,
        first_seen as "first_seen": Time,
        last_seen as "last_seen": Time,
        advisories as "advisories": Vec<Advisory>,
        watchlist_names as "lists": Vec<String>,
    }
}

persisted! {
    struct Advisory for alert::Advisory {
        id as "id": Text,
        title as "title": Text,
        severity as "severity": Text,
        aliases as "aliases": Vec<Text>,
        published_at as "published": Option<Time>,
    }
}

persisted! {
    struct RateLimitState for alerts::RateLimitState {
        next_send_at as "next_at": Time,
        message_count as "messages": usize,
    }
}

persisted! {
    struct WebhookConfig for alerts::WebhookConfig {
        webhooks as "webhooks": Vec<AlertDestination>,
    }
}

persisted! {
    struct AlertDestination for alerts::AlertDestination {
        name as "name": String,
        format as "style": MessageFormat,
        url as "url": String,
    }
}

persisted! {
    enum MessageFormat for alerts::MessageFormat {
        Text as "text",
        Json as "json",
    }
}

persisted! {
    struct StaleAlertWatermark for alerts::StaleAlertWatermark {
        alerted_until as "told_until": Time,
    }
}

persisted! {
    struct NoticedMentions for alerts::NoticedMentions {
        ids as "ids": Vec<Text>,
    }
}

fn default_alert_kind() -> AlertKind {
    AlertKind::Notice
}
