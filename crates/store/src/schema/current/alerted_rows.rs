//! The open rows for which alerts were raised. They are new in format 4.

use std::collections::BTreeMap;

use skep_shared::{Text, Time, alert};

use super::{
    items::Interruptions,
    records::{PackageVersion, Qualifier},
};
use crate::schema::persisted;

persisted! {
    struct AlertedRows for alert::AlertedRows {
        generation as "generation": u64,
        rows as "rows": BTreeMap<OpenRowKey, RowStrength>,
    }
}

persisted! {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct OpenRowKey for alert::OpenRowKey {
        package as "package": PackageVersion,
        qualifier as "qualifier": Qualifier,
        requested_spec as "requested_spec": Text,
    }
}

persisted! {
    struct RowStrength for alert::RowStrength {
        is_certain as "is_certain": bool,
        highest_rank as "highest_rank": u32,
        current_rank as "current_rank": u32,
        last_seen as "last_seen": Time,
        interruptions as "interruptions": Interruptions,
    }
}
