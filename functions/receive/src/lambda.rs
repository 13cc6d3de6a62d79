//! The `receive` Lambda function, behind a function URL. It stores each batch unmodified in the uploads bucket.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::SignedDuration;
use lambda_http::Error;
use skep_lambda::require_env_var;
use skep_store::{
    ObjectStore, SecretStore,
    backends::{
        aws,
        aws::{S3Bucket, SecretsManagerSecret},
    },
    generate_random_token, keys,
};

use crate::{Authenticator, BatchReceiver, BatchSink, ReceivedBatch, ReceiverResponse};

/// Secrets Manager bills each read.
const SECRET_CACHE_TTL: SignedDuration = SignedDuration::from_secs(60);

/// The scanner times out after 30 s and never resends a batch, so a stalled AWS call must be retried well before that.
const AWS_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ReceiveHandler {
    receiver: BatchReceiver,
}

impl ReceiveHandler {
    pub async fn from_env() -> Result<Self, Error> {
        let config = aws::load_config_with_timeout(AWS_REQUEST_TIMEOUT).await;
        let open_secret = |arn: &str| Arc::new(SecretsManagerSecret::new(&config, arn)) as Arc<dyn SecretStore>;
        let fleet_key_arn = require_env_var("SKEP_FLEET_KEY_ARN")?;
        let fleet_key = if fleet_key_arn.is_empty() { None } else { Some(open_secret(&fleet_key_arn)) };
        let store = skep_lambda::open_store(&config)?;
        let device_secret = open_secret(&require_env_var("SKEP_DEVICE_SECRET_ARN")?);
        let authenticator = Authenticator::new(store, device_secret, fleet_key, SECRET_CACHE_TTL);
        let uploads_bucket = S3Bucket::new(&config, &require_env_var("SKEP_UPLOADS_BUCKET")?);
        Ok(Self { receiver: BatchReceiver::new(authenticator, Arc::new(uploads_bucket)) })
    }

    pub async fn handle(&self, request: lambda_http::Request) -> Result<ReceiverResponse, Error> {
        let (parts, body) = request.into_parts();
        Ok(self.receiver.handle_request(&parts, body.to_vec().into()).await)
    }
}

#[async_trait]
impl BatchSink for S3Bucket {
    async fn store_batch(&self, batch: ReceivedBatch) -> skep_store::Result<()> {
        let key = keys::format_http_batch_key(batch.device_id.as_ref(), &generate_random_token()?);
        self.put_object(&key, batch.body, None).await?;
        Ok(())
    }
}
