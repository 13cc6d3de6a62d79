//! The object store in S3. An object's version is its ETag.

use std::{io::Read, path::Path};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_s3::{
    Client,
    config::{Builder, timeout::TimeoutConfig},
    error::ProvideErrorMetadata,
    operation::{get_object::GetObjectOutput, list_objects_v2::ListObjectsV2Output},
    primitives::ByteStream,
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use skep_shared::{Text, Time};
use tokio_util::io::SyncIoBridge;

use crate::{
    error::{Context, Result},
    traits::object_store::{ObjectStore, StoredObject},
};

const MAX_CONCURRENT_DELETES: usize = 32;
const MAX_CONFLICT_RETRIES: u8 = 5;

#[derive(Clone)]
pub struct S3Bucket {
    client: Client,
    name: String,
}

impl S3Bucket {
    pub fn new(config: &SdkConfig, name: &str) -> Self {
        // An emulator has no host name for each bucket.
        let settings = Builder::from(config).force_path_style(config.endpoint_url().is_some());
        Self { client: Client::from_conf(settings.build()), name: name.into() }
    }

    pub fn format_url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// Opens a blocking reader of the object at `key`, and returns it with the S3 version id that it reads.
    pub async fn open_reader(
        &self,
        key: &str,
        version: Option<&str>,
    ) -> Result<Option<(impl Read + Send + use<>, Option<String>)>> {
        let object = self.fetch_object(key, version).await?;
        Ok(object.map(|object| (SyncIoBridge::new(Box::pin(object.body.into_async_read())), object.version_id)))
    }

    /// Uploads `file` as one object, without loading it into memory.
    pub async fn put_file(&self, key: &str, file: &Path) -> Result<()> {
        let body = ByteStream::from_path(file).await.context(format_args!("read {}", file.display()))?;
        // The read timeout includes the upload, which is unbounded for a large file on a slow connection.
        let no_read_timeout = Builder::new().timeout_config(TimeoutConfig::builder().disable_read_timeout().build());
        let request = self.client.put_object().bucket(&self.name).key(key).body(body);
        let put = request.customize().config_override(no_read_timeout).send().await;
        put.context(format_args!("write {}", self.format_url(key)))?;
        Ok(())
    }

    /// Permanently deletes one S3 version of `key`.
    pub async fn delete_version(&self, key: &str, version: &str) -> Result<()> {
        let deleted = self.client.delete_object().bucket(&self.name).key(key).version_id(version).send().await;
        deleted.context(format_args!("delete {}", self.format_url(key)))?;
        Ok(())
    }

    /// Permanently deletes the versions under `prefix` for which `predicate(key, is_current)` is true.
    /// A delete marker is never current.
    pub(super) async fn delete_versions(&self, prefix: &str, predicate: impl Fn(&str, bool) -> bool) -> Result<()> {
        let mut noncurrent_versions = Vec::new();
        let mut current_versions = Vec::new();
        let mut delete_markers = Vec::new();
        let first_request = self.client.list_object_versions().bucket(&self.name).prefix(prefix);
        let mut request = first_request.clone();
        loop {
            let page = request.send().await.context(format_args!(
                "list the versions of {}, which requires the stack's ErasePolicy",
                self.format_url(prefix)
            ))?;
            for version in page.versions.into_iter().flatten() {
                let is_current = version.is_latest != Some(false);
                let versions = if is_current { &mut current_versions } else { &mut noncurrent_versions };
                versions.push((version.key, version.version_id));
            }
            delete_markers
                .extend(page.delete_markers.into_iter().flatten().map(|marker| (marker.key, marker.version_id)));
            if page.is_truncated != Some(true) {
                break;
            }
            request = first_request
                .clone()
                .set_key_marker(page.next_key_marker)
                .set_version_id_marker(page.next_version_id_marker);
        }
        // Noncurrent versions go first. Otherwise deleting the current version or a marker would restore one of them.
        for (versions, is_current) in [(noncurrent_versions, false), (current_versions, true), (delete_markers, false)]
        {
            let mut selected = Vec::new();
            for (key, version_id) in versions {
                if let Some(key) = key
                    && predicate(&key, is_current)
                {
                    selected.push((key, version_id.unwrap_or("null".into())));
                }
            }
            let delete =
                |(key, version_id): (String, String)| async move { self.delete_version(&key, &version_id).await };
            stream::iter(selected).map(Ok).try_for_each_concurrent(MAX_CONCURRENT_DELETES, delete).await?;
        }
        Ok(())
    }

    async fn fetch_object(&self, key: &str, version: Option<&str>) -> Result<Option<GetObjectOutput>> {
        let request = self.client.get_object().bucket(&self.name).key(key).set_version_id(version.map(Into::into));
        match request.send().await {
            Err(error) if matches!(error.code(), Some("NoSuchKey" | "NoSuchVersion")) => Ok(None),
            result => result.map(Some).context(format_args!("read {}", self.format_url(key))),
        }
    }

    /// Lists the keys of the objects that were written before `time`.
    pub async fn list_keys_older_than(&self, time: Time) -> Result<Vec<String>> {
        let objects = self.list_pages("", None, None).await?.into_iter().flat_map(|page| page.contents).flatten();
        let old_objects = objects
            .filter(|object| object.last_modified.is_some_and(|modified_at| modified_at.secs() < time.0.as_second()));
        Ok(old_objects.filter_map(|object| object.key).collect())
    }

    async fn list_pages(
        &self,
        prefix: &str,
        delimiter: Option<&str>,
        start_after: Option<&str>,
    ) -> Result<Vec<ListObjectsV2Output>> {
        let request = self
            .client
            .list_objects_v2()
            .bucket(&self.name)
            .prefix(prefix)
            .set_start_after(start_after.map(Into::into));
        let pages = request.set_delimiter(delimiter.map(Into::into)).into_paginator().send().try_collect().await;
        pages.context(format_args!("list {}", self.format_url(prefix)))
    }
}

#[async_trait]
impl ObjectStore for S3Bucket {
    async fn get_object(&self, key: &str) -> Result<Option<StoredObject>> {
        let Some(object) = self.fetch_object(key, None).await? else { return Ok(None) };
        let bytes = object.body.collect().await.context(format_args!("read {}", self.format_url(key)))?.into_bytes();
        Ok(Some(StoredObject { bytes, version: object.e_tag.unwrap_or_default().into() }))
    }

    async fn put_object(&self, key: &str, bytes: Bytes, expected_version: Option<&str>) -> Result<Option<Text>> {
        let mut retries = 0..MAX_CONFLICT_RETRIES;
        loop {
            let request = self.client.put_object().bucket(&self.name).key(key).body(bytes.clone().into());
            let request = match expected_version {
                Some(version) => request.if_match(version),
                None => request.if_none_match("*"),
            };
            let put = request.send().await;
            match put.as_ref().err().and_then(ProvideErrorMetadata::code) {
                Some("PreconditionFailed" | "NoSuchKey") => return Ok(None),
                // This is not a failed condition: the write that it raced with may have failed too.
                Some("ConditionalRequestConflict") if retries.next().is_some() => {}
                _ => {
                    let output = put.context(format_args!("write {}", self.format_url(key)))?;
                    return Ok(Some(output.e_tag.unwrap_or_default().into()));
                }
            }
        }
    }

    async fn list_keys(&self, prefix: &str) -> Result<Vec<String>> {
        let objects = self.list_pages(prefix, None, None).await?.into_iter().flat_map(|page| page.contents).flatten();
        Ok(objects.filter_map(|object| object.key).collect())
    }

    async fn list_child_prefixes(&self, prefix: &str) -> Result<Vec<String>> {
        let prefixes =
            self.list_pages(prefix, Some("/"), None).await?.into_iter().flat_map(|page| page.common_prefixes).flatten();
        Ok(prefixes.filter_map(|prefix| prefix.prefix).collect())
    }

    async fn list_child_keys(&self, prefix: &str, start_after: &str) -> Result<Vec<String>> {
        let pages = self.list_pages(prefix, Some("/"), Some(start_after)).await?;
        Ok(pages.into_iter().flat_map(|page| page.contents).flatten().filter_map(|object| object.key).collect())
    }

    async fn delete_object(&self, key: &str) -> Result<()> {
        let removed = self.client.delete_object().bucket(&self.name).key(key).send().await;
        removed.context(format_args!("remove {}", self.format_url(key)))?;
        Ok(())
    }
}
