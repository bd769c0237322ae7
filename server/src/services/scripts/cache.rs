//! Compiled scripts, by their digests.

use std::sync::Arc;

use foldhash::HashMap;
use herdless_lua::{Digest, Script};

/// Applications that write their values into the source would otherwise fill memory with scripts.
const MAX_EVALUATED: usize = 500;

#[derive(Default)]
pub struct Cache {
    /// From `SCRIPT LOAD`, kept until `SCRIPT FLUSH`.
    loaded: HashMap<Digest, Arc<Script>>,
    /// From `EVAL`, each with the turn of its last use.
    evaluated: HashMap<Digest, (Arc<Script>, u64)>,
    turn: u64,
    pub bytes: usize,
    pub evicted: u64,
}

impl Cache {
    pub fn len(&self) -> usize {
        self.loaded.len() + self.evaluated.len()
    }

    /// Each script, and whether it came by `SCRIPT LOAD`.
    pub fn all(&self) -> impl Iterator<Item = (&Script, bool)> {
        let evaluated = self.evaluated.values().map(|(script, _)| (&**script, false));
        self.loaded.values().map(|script| (&**script, true)).chain(evaluated)
    }

    pub fn contains(&self, digest: &Digest) -> bool {
        self.loaded.contains_key(digest) || self.evaluated.contains_key(digest)
    }

    /// Finds a script, which counts as a use.
    pub fn get(&mut self, digest: &Digest) -> Option<Arc<Script>> {
        self.loaded.get(digest).cloned().or_else(|| {
            let (script, used) = self.evaluated.get_mut(digest)?;
            self.turn += 1;
            *used = self.turn;
            Some(script.clone())
        })
    }

    pub fn add_loaded(&mut self, script: Arc<Script>) {
        if !self.contains(&script.digest) {
            self.bytes += script.memory();
        }
        self.evaluated.remove(&script.digest);
        self.loaded.insert(script.digest, script);
    }

    /// Adds a script that is not there, in place of the least recently used if need be.
    pub fn add_evaluated(&mut self, script: Arc<Script>) {
        if self.evaluated.len() == MAX_EVALUATED
            && let Some((oldest, _)) = self.evaluated.values().min_by_key(|(_, used)| *used).cloned()
        {
            self.evaluated.remove(&oldest.digest);
            self.bytes -= oldest.memory();
            self.evicted += 1;
        }
        self.turn += 1;
        self.bytes += script.memory();
        self.evaluated.insert(script.digest, (script, self.turn));
    }

    pub fn clear(&mut self) {
        *self = Cache { evicted: self.evicted, ..Cache::default() };
    }
}
