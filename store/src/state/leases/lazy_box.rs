//! A part of a load state that most keys never need.

use std::ops::{Deref, DerefMut};

pub(crate) trait Blank: Default + 'static {
    const BLANK: &'static Self;

    fn is_blank(&self) -> bool;
}

/// Takes one word while its value is blank.
#[derive(Default)]
pub(crate) struct LazyBox<T>(Option<Box<T>>);

impl<T: Blank> LazyBox<T> {
    /// Frees a value that has become blank again.
    pub fn tidy(&mut self) {
        self.0.take_if(|value| value.is_blank());
    }
}

impl<T: Blank> Deref for LazyBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::BLANK)
    }
}

impl<T: Blank> DerefMut for LazyBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}
