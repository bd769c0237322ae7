//! Where else than on `port` the server listens, and whom it lets in.

use std::path::PathBuf;

use super::tls;
use super::users::Users;

#[derive(Clone, Debug)]
pub struct Security {
    pub protected_mode: bool,
    pub unix_socket: Option<PathBuf>,
    pub unix_socket_mode: u32,
    pub tls: tls::Options,
    /// As it was given.
    pub(crate) requirepass: String,
    pub(crate) users: Users,
    pub(crate) has_user_lines: bool,
    pub(crate) acl_file: Option<PathBuf>,
    pub(crate) acl_log_length: usize,
    /// Whether a new user or selector starts with them.
    pub(crate) all_channels: bool,
    /// Follows from `users`.
    pub(crate) is_open: bool,
}

impl Default for Security {
    fn default() -> Security {
        Security {
            protected_mode: true,
            unix_socket: None,
            unix_socket_mode: 0,
            tls: tls::Options::default(),
            requirepass: String::new(),
            users: Users::default(),
            has_user_lines: false,
            acl_file: None,
            acl_log_length: 128,
            all_channels: false,
            is_open: true,
        }
    }
}

impl Security {
    /// Whether a new connection is logged in without a password.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open
    }
}
