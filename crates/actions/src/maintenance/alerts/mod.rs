//! Raises alerts for open rows. Every such alert comes from one comparison.
//!
//! The store has each machine's open rows as of its last comparison: the alerted rows. A scan, a decision or a feed
//! update selects the rows that it can have changed, and `compare_open_rows` compares those with what is open now. It
//! writes the alerts to the outbox before it stores the new rows, so a crash can repeat an alert but never lose one.
//!
//! `promote` reads the lists after it has written a run's items, and a list change is compared after it is stored. So
//! at least one of the two sees the other.

mod comparison;
mod mentions;
mod messages;
mod open_rows;
mod seeding;

pub(super) use self::{
    comparison::{ComparisonResult, RowSelection},
    messages::{AlertTrigger, DecisionCauses, format_withdrawn_alert},
};
