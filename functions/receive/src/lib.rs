//! Receive: the scanner's HTTP sink, which agents also poll for rescan requests.
//!
//! The receiver authenticates a batch, checks that its records belong to the sender, and responds with 2xx only once
//! the entire batch is durable.

mod authenticator;
mod credential;
mod keyring;
#[cfg(feature = "lambda")]
pub mod lambda;
mod parser_cache;
mod protocol;
mod receiver;
mod response;
mod route;

pub use authenticator::Authenticator;
pub use keyring::Keyring;
pub use protocol::{INGEST_PATH, MAX_BODY_BYTES, format_device_url};
pub use receiver::{BatchReceiver, BatchSink, ReceivedBatch};
pub use response::{ReceiverResponse, RequestError};
