//! A secret in Secrets Manager.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_secretsmanager::Client;

use crate::{
    error::{Context, Result},
    traits::secret::SecretStore,
};

pub struct SecretsManagerSecret {
    client: Client,
    arn: String,
}

impl SecretsManagerSecret {
    pub fn new(config: &SdkConfig, arn: &str) -> Self {
        Self { client: Client::new(config), arn: arn.into() }
    }
}

#[async_trait]
impl SecretStore for SecretsManagerSecret {
    async fn get_secret(&self) -> Result<Option<String>> {
        let value = self.client.get_secret_value().secret_id(&self.arn).send().await;
        Ok(value.context(format_args!("read {}", self.arn))?.secret_string)
    }

    /// Secrets Manager has no conditional write, but it retains the previous version.
    async fn put_secret(&self, value: String, _expected_value: Option<&str>) -> Result<()> {
        let put = self.client.put_secret_value().secret_id(&self.arn).secret_string(value).send().await;
        put.context(format_args!("write {}", self.arn))?;
        Ok(())
    }
}
