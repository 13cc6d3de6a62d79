//! skep's storage layer.
//!
//! Each module imports only from the modules before it in this list:
//!
//! - `error`, `runtime`, `random_token` and [`schedule`];
//! - [`keys`]: every object key and prefix;
//! - [`model`]: plain data types;
//! - [`traits`]: the interfaces that a backend implements;
//! - [`schema`] and [`index`]: the stored formats;
//! - [`repositories`]: the operations on each kind of data, for any backend;
//! - [`Store`], which holds the backends and creates the repositories, and [`DeployedStack`], which opens one;
//! - [`backends`]: the implementations for AWS and for a local directory.

pub mod backends;
mod error;
pub mod index;
pub mod keys;
pub mod model;
mod random_token;
pub mod repositories;
mod runtime;
pub mod schedule;
pub mod schema;
mod stack;
mod store;
pub mod traits;

pub use self::{
    backends::webhooks::WebhookAlertSender,
    error::{Cause, Context, Corruption, Error, Result},
    model::{
        decisions::DecisionProgress,
        feed_urls::FeedUrl,
        health::{HealthCheck, HealthIssue},
        promote::{PromoteRequest, PromoteTarget},
    },
    random_token::generate_random_token,
    repositories::{
        decisions::DecisionLog, feed_urls::FeedUrlStore, file_secret::FileSecretStore, tables::downcast_rows,
    },
    runtime::{join_task, run_blocking},
    stack::DeployedStack,
    store::Store,
    traits::{
        alert_sender::{AlertSender, AlertTopic, DeliveryError},
        clock::{Clock, SystemClock},
        health_source::HealthSource,
        object_store::{ObjectStore, StoredObject},
        purger::Purger,
        queues::{PromoteClient, PromoteQueue},
        secret::SecretStore,
        table_store::{PageCursor, StreamLease, TablePage, TableQuery, TableStore},
    },
};
