//! The tags that a running load collects, from its loader and from the cached loads inside it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Error;

const LONGEST_TAG: usize = 256;

pub(crate) type Tags = BTreeSet<Vec<u8>>;

pub(crate) fn collect(tags: impl IntoIterator<Item = impl AsRef<str>>) -> Tags {
    tags.into_iter().map(|tag| tag.as_ref().into()).collect()
}

pub(crate) fn check_lengths(tags: &Tags) -> Result<(), Error> {
    if tags.iter().any(|tag| tag.len() > LONGEST_TAG) {
        return Err(Error::InvalidOption("a tag may have 256 bytes"));
    }
    Ok(())
}

tokio::task_local! {
    static CURRENT: Arc<Scope>;
}

/// One run of a loader.
pub(crate) struct Scope {
    outer: Option<Arc<Scope>>,
    /// Under `None` are those of every key.
    tags: Mutex<HashMap<Option<String>, Tags>>,
}

impl Scope {
    pub fn new(outer: Option<Arc<Scope>>) -> Arc<Scope> {
        Arc::new(Scope { outer, tags: Mutex::default() })
    }

    pub fn current() -> Option<Arc<Scope>> {
        CURRENT.try_with(Arc::clone).ok()
    }

    pub fn run<F: Future>(self: &Arc<Self>, load: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(Arc::clone(self), load)
    }

    pub fn add(&self, key: Option<&str>, tags: &Tags) {
        if tags.is_empty() {
            return;
        }
        self.tags.lock().entry(key.map(str::to_owned)).or_default().extend(tags.iter().cloned());
        if let Some(outer) = &self.outer {
            outer.add(None, tags);
        }
    }

    pub fn tags_of(&self, key: &str) -> Result<Tags, Error> {
        let known = self.tags.lock();
        let tags =
            [None, Some(key.to_owned())].iter().filter_map(|of| known.get(of)).flatten().cloned().collect();
        check_lengths(&tags).map(|()| tags)
    }
}

/// Tags the value that is being loaded, and those that it is part of. In a batch, it tags every key.
///
/// Outside a load it does nothing, and a task that the loader spawns is outside it.
pub fn add_tags(tags: impl IntoIterator<Item = impl AsRef<str>>) {
    if let Some(scope) = Scope::current() {
        scope.add(None, &collect(tags));
    }
}

/// Like [`add_tags`], for one key of a batch.
pub fn add_tags_to(key: &str, tags: impl IntoIterator<Item = impl AsRef<str>>) {
    if let Some(scope) = Scope::current() {
        scope.add(Some(key), &collect(tags));
    }
}
