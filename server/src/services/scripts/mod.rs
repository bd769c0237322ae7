//! What all threads know of scripts: their cache, and the one that is busy.

pub mod busy;
mod cache;

use std::collections::BTreeMap;
use std::sync::Arc;

use herdless_lua::{Digest, Script};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Scripts {
    pub cache: Mutex<cache::Cache>,
    /// What each worker's sandbox held after its last script.
    pub sandbox_bytes: Mutex<BTreeMap<usize, usize>>,
    busy: Mutex<Option<busy::BusyScript>>,
}

impl Scripts {
    pub fn by_digest(&self, digest: &[u8]) -> Option<Arc<Script>> {
        self.cache.lock().get(&Digest::parse(digest)?)
    }

    /// Compiles and caches a script, unless it is cached. The error is the reply.
    pub fn by_source(&self, source: &[u8]) -> Result<Arc<Script>, Vec<u8>> {
        let (digest, mut cache) = (Digest::of(source), self.cache.lock());
        if let Some(script) = cache.get(&digest) {
            return Ok(script);
        }
        let script = Arc::new(Script::compile(source)?);
        cache.add_evaluated(script.clone());
        Ok(script)
    }
}
