//! The JSON in the secrets that contain URLs. No error from this module quotes a secret.

use serde::de::DeserializeOwned;

use crate::{
    error::{Corruption, Error, Result},
    model::{
        alerts::{AlertDestination, DEFAULT_WEBHOOK_NAME, MessageFormat, WebhookConfig},
        feed_urls::FeedUrlSecret,
    },
    schema::{
        Persist,
        current::{feeds, state_objects},
        from_json, to_json,
    },
};

pub(crate) fn encode_webhooks(config: &WebhookConfig) -> Result<String> {
    to_json(state_objects::FORMAT_VERSION, &config.to_schema()).map(String::from_utf8_lossy_owned)
}

pub(crate) fn decode_webhooks(secret: Option<&str>) -> Result<WebhookConfig> {
    let value = secret.unwrap_or_default().trim();
    if value.is_empty() {
        return Ok(WebhookConfig::default());
    }
    if value.starts_with('{') {
        return decode_secret("the secret with the webhooks", value, state_objects::FORMAT_VERSION);
    }
    // Up to format 2, the secret was one URL.
    let webhook =
        AlertDestination { name: DEFAULT_WEBHOOK_NAME.into(), format: MessageFormat::Text, url: value.into() };
    Ok(WebhookConfig { webhooks: vec![webhook] })
}

pub(crate) fn encode_feed_urls(contents: &FeedUrlSecret) -> Result<String> {
    to_json(feeds::FORMAT_VERSION, &contents.to_schema()).map(String::from_utf8_lossy_owned)
}

pub(crate) fn decode_feed_urls(secret: Option<&str>) -> Result<FeedUrlSecret> {
    match secret {
        None | Some("") => Ok(FeedUrlSecret::default()),
        Some(json) => decode_secret("the secret with the feed URLs", json, feeds::FORMAT_VERSION),
    }
}

fn decode_secret<T: Persist<Schema: DeserializeOwned>>(resource: &str, json: &str, max_version: u32) -> Result<T> {
    match from_json(resource, json.as_bytes(), max_version) {
        // The parser's error could quote a URL, so it is discarded.
        Err(Error::Corrupt { .. }) => Err(Error::corrupt_with_source(resource, Corruption::InvalidJson)),
        result => result.map(T::from_schema),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_error_does_not_quote_secret() {
        let Err(Error::Corrupt { cause, .. }) = decode_webhooks(Some(r#"{"webhooks": "https://example.com/token"}"#))
        else {
            panic!("expected Error::Corrupt");
        };
        assert_eq!(cause.to_string(), "its JSON is invalid");
        assert_eq!(cause.chain().count(), 1);
    }
}
