//! Accepts HTTP connections and serves each in its own task, within the limits of a [`ConnectionPool`].
//!
//! At shutdown, only connections whose request is being handled get time to finish.

use std::{pin::pin, time::Duration};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::connection_pool::{CAPACITY_POLL_INTERVAL, ConnectionPool, ConnectionSlot};

/// How long a connection may be idle, or take to send a request's headers.
const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;

/// How long requests that are being handled get to finish at shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// Serves `router` until `shutdown_token` is cancelled.
pub async fn serve_connections(listener: TcpListener, router: Router, shutdown_token: CancellationToken) {
    let pool = ConnectionPool::default();
    let mut tasks = JoinSet::new();
    while let Some(accept_result) = shutdown_token.run_until_cancelled(accept_connection(&listener, &pool)).await {
        // Frees the results of finished tasks.
        while tasks.try_join_next().is_some() {}
        match accept_result {
            Ok(stream) => {
                let (slot, eviction_token) = pool.allocate_slot();
                tasks.spawn(serve_connection(stream, slot, router.clone(), eviction_token, shutdown_token.clone()));
            }
            Err(error) => {
                // The usual cause is a lack of file descriptors.
                tracing::warn!(%error, "cannot accept a connection");
                pool.evict_longest_waiting();
                sleep(CAPACITY_POLL_INTERVAL).await;
            }
        }
    }
    let join_all = async { while tasks.join_next().await.is_some() {} };
    timeout(SHUTDOWN_TIMEOUT, join_all).await.ok();
}

async fn accept_connection(listener: &TcpListener, pool: &ConnectionPool) -> std::io::Result<TcpStream> {
    let (stream, _) = listener.accept().await?;
    pool.wait_for_capacity().await;
    Ok(stream)
}

async fn serve_connection(
    stream: TcpStream,
    slot: ConnectionSlot,
    router: Router,
    eviction_token: CancellationToken,
    shutdown_token: CancellationToken,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(slot.clone());
        slot.mark_responding();
        let pending_response = router.call(request);
        let slot = slot.clone();
        async move {
            let response = pending_response.await?;
            slot.mark_idle();
            Ok::<_, !>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_READ_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = &mut connection => {}
        () = eviction_token.cancelled() => {}
        () = shutdown_token.cancelled() => {
            if slot.is_responding() {
                connection.as_mut().graceful_shutdown();
                connection.await.ok();
            }
        }
    }
    slot.release();
}
