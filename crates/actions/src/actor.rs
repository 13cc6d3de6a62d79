//! The identity to which a decision is attributed.

use std::fmt;

/// Who performs an action: an operating system account for a local store, or an IAM ARN for a stack.
///
/// It is recorded in the decision log for auditing, and grants no permission.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Actor(String);

impl From<String> for Actor {
    fn from(name: String) -> Self {
        Self(name)
    }
}

impl From<&str> for Actor {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
