//! Users. There is only the default one, which may do anything.

use crate::context::Context;
use crate::error::Outcome;
use crate::table::{Args, Spec};

impl Context<'_> {
    /// Checks that this connection's user may run this command on these keys and channels.
    #[inline]
    pub fn authorize(&mut self, _spec: &'static Spec, _args: Args<'_>) -> Outcome {
        Ok(())
    }

    pub fn log_in(&mut self, user: Option<&[u8]>, _password: &[u8]) -> Outcome {
        match user {
            Some(b"default") => Ok(()),
            Some(_) => Err("WRONGPASS invalid username-password pair or user is disabled.".into()),
            None => Err("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?".into()),
        }
    }

    pub fn log_out(&mut self) {}

    #[inline]
    pub fn is_logged_in(&self) -> bool {
        true
    }

    pub fn has_user(&self, name: &[u8]) -> bool {
        name == b"default"
    }
}
