//! Selects and opens the store that a command uses. A flag takes precedence over both environment variables.

use std::{env, ffi::OsString, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail};
use skep_query::QueryService;
use skep_store::{
    DeployedStack, Error,
    backends::local::{ConsistencyCheck, LocalBackend},
};

use crate::{
    local::LocalPipeline,
    session::{Session, SessionBackend},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Store")]
pub struct TargetArgs {
    /// Use the store in this directory [default: $SKEP_DATA, or the platform's data directory]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,

    /// Use this deployed stack, with the standard AWS credentials [default: $SKEP_STACK]
    #[arg(long, global = true, value_name = "NAME")]
    stack: Option<String>,
}

pub enum StoreTarget {
    Directory(PathBuf),
    Stack(Arc<dyn DeployedStack>),
}

impl TargetArgs {
    /// Returns `true` if `--data` or `--stack` was given. Environment variables do not count.
    pub fn is_set(&self) -> bool {
        self.data.is_some() || self.stack.is_some()
    }

    pub async fn resolve_target(&self) -> Result<StoreTarget> {
        match (&self.data, &self.stack) {
            (Some(_), Some(_)) => bail!("--data and --stack are mutually exclusive"),
            (Some(directory), None) => Ok(StoreTarget::Directory(directory.clone())),
            (None, Some(stack_name)) => Ok(StoreTarget::Stack(find_stack(stack_name).await?)),
            (None, None) => resolve_default_target().await,
        }
    }
}

async fn resolve_default_target() -> Result<StoreTarget> {
    match (get_nonempty_env_var("SKEP_DATA"), get_nonempty_env_var("SKEP_STACK")) {
        (Some(_), Some(_)) => bail!("SKEP_DATA and SKEP_STACK are both set; choose with --data or --stack"),
        (Some(directory), None) => Ok(StoreTarget::Directory(directory.into())),
        (None, Some(stack_name)) => Ok(StoreTarget::Stack(find_stack(&stack_name.to_string_lossy()).await?)),
        (None, None) => {
            let base_dirs = directories::BaseDirs::new().context("there is no home directory; give --data DIR")?;
            Ok(StoreTarget::Directory(base_dirs.data_dir().join("skep")))
        }
    }
}

fn get_nonempty_env_var(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

impl StoreTarget {
    /// Opens an existing store. For a local store, it first completes the pending work that `check` finds.
    pub async fn open(&self, check: ConsistencyCheck) -> Result<Session> {
        let session = self.open_without_reconciliation().await?;
        session.reconcile_if_local(check).await?;
        Ok(session)
    }

    /// Opens an existing store without completing any pending work, for a command that must not wait for it.
    pub async fn open_without_reconciliation(&self) -> Result<Session> {
        match self {
            Self::Stack(stack) => Ok(Session {
                query_service: QueryService::new(stack.open_store()?),
                backend: SessionBackend::Stack(stack.clone()),
            }),
            Self::Directory(directory) => match LocalBackend::open(directory).await {
                Ok(backend) => Ok(start_local_session(backend).await),
                Err(Error::StoreNotFound(message)) => {
                    bail!(
                        "{message}; create a store with `skep scan` or `skep ingest`, or name another with --data or --stack"
                    )
                }
                Err(error) => Err(error.into()),
            },
        }
    }

    /// Like [`Self::open`], but creates a local store if the directory has none.
    pub async fn open_or_create(&self, check: ConsistencyCheck) -> Result<Session> {
        let session = match self {
            Self::Stack(_) => self.open_without_reconciliation().await?,
            Self::Directory(directory) => start_local_session(LocalBackend::create(directory).await?).await,
        };
        session.reconcile_if_local(check).await?;
        Ok(session)
    }
}

#[cfg(feature = "aws")]
async fn find_stack(name: &str) -> Result<Arc<dyn DeployedStack>> {
    let config = skep_store::backends::aws::load_config().await;
    Ok(Arc::new(skep_store::backends::aws::CloudFormationStack::find_by_name(config, name).await?))
}

#[cfg(not(feature = "aws"))]
async fn find_stack(name: &str) -> Result<Arc<dyn DeployedStack>> {
    bail!("this skep was built for local stores only; for the stack {name}, build it without --no-default-features")
}

async fn start_local_session(backend: LocalBackend) -> Session {
    // Queries on an unmigrated store are still correct. An unreadable log is reported by the command that reads it.
    if let Err(error) = backend.migrate_feed_urls().await
        && !error.is_unreadable()
    {
        tracing::warn!("The store's feed URLs could not be moved to its secret: {error}");
    }
    Session {
        query_service: QueryService::new(backend.store.clone()),
        backend: SessionBackend::Local(LocalPipeline::new(backend).into()),
    }
}
