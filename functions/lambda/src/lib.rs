//! Code shared by the Lambda functions: event parsing, batch responses, configuration and logging.

mod batch;
mod environment;
mod event;

pub use aws_lambda_events::sqs::SqsBatchResponse;
pub use batch::MessageBatch;
pub use environment::{
    compute_deadline, init_logging, open_store, open_store_with_alerts, read_schedule_from_env, require_env_var,
};
pub use event::{EventMessage, ObjectRef};
