//! The current time, injected so that a test can control it.

use skep_shared::Time;

pub trait Clock: Send + Sync {
    fn now(&self) -> Time;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        Time(jiff::Timestamp::now())
    }
}

/// A fixed clock.
impl Clock for Time {
    fn now(&self) -> Time {
        *self
    }
}
