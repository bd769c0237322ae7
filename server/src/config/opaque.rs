//! Room in [`Settings`](super::Settings) for values whose type only their capability knows.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

/// A capability's settings. They start as their type's default, and are copied when a clone changes them.
#[derive(Clone, Default)]
pub struct Opaque(OnceLock<Arc<dyn Any + Send + Sync>>);

impl Opaque {
    pub(crate) fn get<T: Any + Default + Send + Sync>(&self) -> &T {
        self.0.get_or_init(|| Arc::new(T::default())).downcast_ref().expect("one type for each field")
    }

    pub(crate) fn get_mut<T: Any + Clone + Default + Send + Sync>(&mut self) -> &mut T {
        if self.0.get_mut().and_then(Arc::get_mut).is_none() {
            *self = Opaque(OnceLock::from(Arc::new(self.get::<T>().clone()) as Arc<_>));
        }
        let unshared = self.0.get_mut().and_then(Arc::get_mut);
        unshared.and_then(|value| value.downcast_mut()).expect("one type for each field")
    }
}

/// There may be passwords inside.
impl fmt::Debug for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
