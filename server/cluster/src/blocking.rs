//! The runtime behind the blocking calls. A program that makes none never starts it.

use std::sync::LazyLock;
use std::{io, panic, thread};

use tokio::runtime::{Builder, Runtime};

use crate::etcd::Error;

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("etcd").enable_all().build());

/// Runs `work` on a thread of its own, because the caller's may belong to another runtime.
pub fn wait<T: Send>(work: impl Future<Output = Result<T, Error>> + Send) -> Result<T, Error> {
    let no_thread = |error: &io::Error| Error::Invalid(format!("cannot start a thread: {error}"));
    let runtime = RUNTIME.as_ref().map_err(no_thread)?;
    thread::scope(|scope| {
        let waiter = thread::Builder::new().spawn_scoped(scope, || runtime.block_on(work));
        waiter.map_err(|error| no_thread(&error))?.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}
