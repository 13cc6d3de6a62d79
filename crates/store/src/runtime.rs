//! Runs blocking work on tokio, and propagates its panics to the caller.

use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task::{JoinError, JoinHandle},
};

/// Runs `work`, which blocks or computes for a long time, off the threads that poll futures.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match Handle::current().runtime_flavor() {
        // A single-threaded runtime is chosen for a deterministic order, as in the simulation.
        RuntimeFlavor::CurrentThread => work(),
        _ => join_task(tokio::task::spawn_blocking(work)).await,
    }
}

/// Returns the result of `task`, or resumes its panic.
pub async fn join_task<T>(task: JoinHandle<T>) -> T {
    match task.await.map_err(JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Tasks are cancelled only during runtime shutdown, which drops this future next.
        Err(Err(_)) => std::future::pending().await,
    }
}
