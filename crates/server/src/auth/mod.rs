//! Authentication for the console.
//!
//! Every page requires the session cookie that the sign-in link sets. No other credential, such as a scanner's, is
//! accepted.

mod cookies;
mod middleware;
mod sign_in;

pub(crate) use self::middleware::require_session;
pub use self::sign_in::SignIn;
