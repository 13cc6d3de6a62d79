//! `skep serve`: serves the console and, for a local store, the scanner's HTTP sink and the background tasks.

mod background_tasks;
mod batch_sink;
mod connection_pool;
mod connections;
mod ingest_route;

use std::{env, net::SocketAddr, sync::Arc};

use anyhow::{Result, anyhow};
use jiff::SignedDuration;
use skep_receive::{Authenticator, BatchReceiver, INGEST_PATH};
use skep_server::{Commands, SignIn};
use skep_shared::tables::ProfileTtls;
use skep_store::{SecretStore, backends::local::ConsistencyCheck};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use self::batch_sink::LocalBatchSink;
use crate::{
    options::TtlArgs,
    output::print_status,
    server_address::{register_server, to_client_address},
    session::{Session, SessionBackend},
    target::StoreTarget,
};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8471";

/// Serve the web console and, for a local store, receive scans, follow feeds and send alerts
///
/// The console needs the sign-in link that this prints. Each device needs a credential from `skep enroll`; to accept
/// one key from every machine instead, set SKEP_FLEET_KEY. It speaks plain HTTP: for other machines, put a proxy with
/// TLS in front.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep serve
  skep --stack skep-prod serve
  skep --data /var/lib/skep serve --listen 127.0.0.1:9000")]
pub struct ServeArgs {
    /// The address and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    listen: SocketAddr,

    #[command(flatten)]
    ttls: TtlArgs,
}

impl ServeArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<()> {
        let session = target.open_or_create(ConsistencyCheck::Required).await?;
        run_server(&session, self.listen, self.ttls.to_ttls(), |_| {}).await
    }
}

/// Serves until SIGINT or SIGTERM. Calls `on_ready` with the sign-in link once `address` is bound.
pub async fn run_server(
    session: &Session,
    address: SocketAddr,
    ttls: ProfileTtls,
    on_ready: impl FnOnce(&str),
) -> Result<()> {
    let listener = TcpListener::bind(address).await.map_err(|error| anyhow!("cannot listen on {address}: {error}"))?;
    let has_fixed_port = address.port() != 0;
    let address = to_client_address(listener.local_addr()?);
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let _registration = match &session.backend {
        SessionBackend::Local(pipeline) => {
            Some(register_server(pipeline.local_store.directory(), address, has_fixed_port)?)
        }
        SessionBackend::Stack(_) => None,
    };
    let sign_in = SignIn::new(address.port())?;
    let link = format!("http://{address}{}", sign_in.link());
    let commands = match &session.backend {
        SessionBackend::Stack(stack) => Commands { store: ["--stack".into(), stack.name().into()], url: None },
        SessionBackend::Local(pipeline) => Commands {
            store: ["--data".into(), std::path::absolute(pipeline.local_store.directory())?.display().to_string()],
            url: Some(format!("http://{address}")),
        },
    };
    let mut router = skep_server::router(session.query_service.clone(), ttls, sign_in, commands);

    if let SessionBackend::Local(pipeline) = &session.backend {
        let batch_sink = LocalBatchSink::new((**pipeline).clone());
        router = router.merge(ingest_route::build_router(create_receiver(session, batch_sink.clone())?));
        background_tasks::spawn_all(session, pipeline, batch_sink, ttls);
        print_status!("Receiving scans at http://{address}{INGEST_PATH}");
    }
    print_status!("Sign in to the console at {link}");
    on_ready(&link);

    // Requests that are not promoted before shutdown remain in the journal, and the next command runs them.
    let shutdown_token = CancellationToken::new();
    let wait_for_signal = async {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        shutdown_token.cancel();
    };
    tokio::join!(connections::serve_connections(listener, router, shutdown_token.clone()), wait_for_signal);
    Ok(())
}

fn create_receiver(session: &Session, batch_sink: LocalBatchSink) -> Result<BatchReceiver> {
    let fleet_key = env::var("SKEP_FLEET_KEY").ok().map(|key| Arc::new(key) as Arc<dyn SecretStore>);
    // Reading a local secret is cheap, so it is not cached and a rotation applies immediately.
    let cache_ttl = SignedDuration::ZERO;
    let authenticator =
        Authenticator::new(session.store().clone(), session.open_device_secret()?, fleet_key, cache_ttl);
    Ok(BatchReceiver::new(authenticator, Arc::new(batch_sink)))
}
