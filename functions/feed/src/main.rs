//! The entry point of the `feed` Lambda function.

use lambda_runtime::{Error, service_fn};
use skep_feed::lambda::FeedHandler;

#[tokio::main]
async fn main() -> Result<(), Error> {
    skep_lambda::init_logging();
    let handler = FeedHandler::from_env().await?;
    lambda_runtime::run(service_fn(|event| handler.handle(event))).await
}
