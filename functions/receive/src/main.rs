//! The entry point of the `receive` Lambda function.

use lambda_http::{Error, service_fn};
use skep_receive::lambda::ReceiveHandler;

#[tokio::main]
async fn main() -> Result<(), Error> {
    skep_lambda::init_logging();
    let handler = ReceiveHandler::from_env().await?;
    lambda_http::run(service_fn(|request| handler.handle(request))).await
}
