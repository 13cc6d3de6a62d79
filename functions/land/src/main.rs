//! The entry point of the `land` Lambda function.

use lambda_runtime::{Error, service_fn};
use skep_land::lambda::LandHandler;

#[tokio::main]
async fn main() -> Result<(), Error> {
    skep_lambda::init_logging();
    let handler = LandHandler::from_env().await?;
    lambda_runtime::run(service_fn(|event| handler.handle(event))).await
}
