//! The entry point of the `upkeep` Lambda function.

use lambda_runtime::{Error, service_fn};
use skep_upkeep::lambda::UpkeepHandler;

#[tokio::main]
async fn main() -> Result<(), Error> {
    skep_lambda::init_logging();
    let handler = UpkeepHandler::from_env().await?;
    lambda_runtime::run(service_fn(|event| handler.handle(event))).await
}
