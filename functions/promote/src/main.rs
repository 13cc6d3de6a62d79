//! The entry point of the `promote` Lambda function.

use lambda_runtime::{Error, service_fn};
use skep_promote::lambda::PromoteHandler;

#[tokio::main]
async fn main() -> Result<(), Error> {
    skep_lambda::init_logging();
    let handler = PromoteHandler::from_env().await?;
    lambda_runtime::run(service_fn(|event| handler.handle(event))).await
}
