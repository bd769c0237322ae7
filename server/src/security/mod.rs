//! Who may connect, and what each user may do.

mod commands;
mod settings;
mod user;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use commands::FAMILY;
pub use settings::SETTINGS;
use user::{Denial, User};

use crate::config::tls;
use crate::engine::{Args, Context, Error, Flags, Outcome, Spec};

const DEFAULT_USER: &str = "default";

/// The values of [`SETTINGS`].
#[derive(Clone, Debug)]
pub struct Options {
    users: BTreeMap<String, Arc<User>>,
    /// As it was given, for `CONFIG GET`.
    requirepass: String,
    pub protected_mode: bool,
    pub unix_socket: Option<PathBuf>,
    pub unix_socket_mode: u32,
    pub tls: tls::Options,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            users: BTreeMap::from([(DEFAULT_USER.into(), Arc::new(User::unrestricted(DEFAULT_USER)))]),
            requirepass: String::new(),
            protected_mode: true,
            unix_socket: None,
            unix_socket_mode: 0,
            tls: tls::Options::default(),
        }
    }
}

impl Options {
    fn user(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.users.get(str::from_utf8(name).ok()?)
    }

    /// Whether a new connection is logged in without a password.
    pub fn is_open(&self) -> bool {
        self.users.get(DEFAULT_USER).is_some_and(|user| user.enabled && user.no_password)
    }
}

/// A connection's standing.
#[derive(Default)]
pub struct Login {
    /// Once true, it stays so even if passwords change, as in Redis.
    pub authenticated: bool,
    /// The user as of a version of the settings, unless it has been deleted.
    user: Option<(u64, Arc<User>)>,
    /// The version of the settings under which nothing needs checking.
    unrestricted_in: Option<u64>,
}

impl Context<'_> {
    /// Checks that this connection's user may run this command on these keys and channels.
    #[inline]
    pub fn authorize(&mut self, spec: &'static Spec, args: Args<'_>) -> Outcome {
        if self.session.login.unrestricted_in == Some(self.worker.settings_version) {
            Ok(())
        } else {
            self.check_permissions(spec, args)
        }
    }

    fn check_permissions(&mut self, spec: &'static Spec, args: Args<'_>) -> Outcome {
        if spec.flags.contains(Flags::NO_AUTH) {
            return Ok(());
        }
        let logged_in = self.is_logged_in();
        let (login, version) = (&mut self.session.login, self.worker.settings_version);
        if login.user.as_ref().is_none_or(|(known_in, _)| *known_in != version) {
            let user =
                self.worker.settings.security.user(self.session.client.identity.lock().user.as_bytes());
            login.user = user.map(|user| (version, user.clone()));
        }
        let Some((_, user)) = login.user.as_ref().filter(|_| logged_in) else {
            return Err("NOAUTH Authentication required.".into());
        };
        login.unrestricted_in = user.is_unrestricted().then_some(version);
        user.check(spec, args).map_err(|denial| match denial {
            Denial::Command => {
                format!("NOPERM User {} has no permissions to run the '{}' command", user.name, spec.name)
                    .into()
            }
            Denial::Key => Error::new("NOPERM No permissions to access a key"),
            Denial::Channel => Error::new("NOPERM No permissions to access a channel"),
        })
    }

    /// No user means the default one, as old clients log in.
    pub fn log_in(&mut self, user: Option<&[u8]>, password: &[u8]) -> Outcome {
        let found = self.worker.settings.security.user(user.unwrap_or(DEFAULT_USER.as_bytes()));
        if user.is_none() && found.is_some_and(|user| user.no_password) {
            return Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        // Hashing first keeps the time from telling which users exist.
        let hash = user::hash(password);
        let user = found
            .filter(|user| user.accepts(&hash))
            .ok_or("WRONGPASS invalid username-password pair or user is disabled.")?;
        self.session.client.identity.lock().user.clone_from(&user.name);
        self.session.login = Login { authenticated: true, ..Login::default() };
        Ok(())
    }

    pub fn log_out(&mut self) {
        self.session.client.identity.lock().user = DEFAULT_USER.into();
        self.session.login =
            Login { authenticated: self.worker.settings.security.is_open(), ..Login::default() };
    }

    #[inline]
    pub fn is_logged_in(&self) -> bool {
        self.session.login.authenticated || self.worker.settings.security.is_open()
    }

    pub fn has_user(&self, name: &[u8]) -> bool {
        self.worker.settings.security.user(name).is_some()
    }

    /// Closes the connection if a request is a line of HTTP, which a web page can make a browser send here.
    #[cold]
    pub fn reject_http(&mut self, name: &[u8]) {
        if name.eq_ignore_ascii_case(b"POST") || name.eq_ignore_ascii_case(b"Host:") {
            tracing::warn!(
                peer = self.session.client.endpoints.peer,
                "closing a connection that speaks HTTP"
            );
            (self.session.closing, self.session.killed) = (true, true);
        }
    }
}
