//! The settings for passwords, users, TLS and Unix sockets.

use std::sync::Arc;

use super::tls::CLIENT_CERTIFICATES;
use super::user::{CommandIds, User, name_of};
use super::users::{DEFAULT_USER, Users};
use super::value::{YES_NO, integer, name_in, one_of, path, show_path, yes_no};
use super::{Setting, Settings};
use crate::platform::text::quoted_if_need_be;

const CHANNEL_DEFAULTS: [(&str, bool); 2] = [("allchannels", true), ("resetchannels", false)];

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    Setting::new("requirepass", "password", "The default user's password; empty for none.",
        |settings| settings.security.requirepass.clone(), set_password).live(),
    setting!("aclfile", "path", security.acl_file, path, show_path, "A file of `user` lines, in place of those here. `ACL LOAD` and `ACL SAVE` use it."),
    setting!("acl-pubsub-default", "rule", security.all_channels, one_of(&CHANNEL_DEFAULTS), name_in(&CHANNEL_DEFAULTS),
        "Whether a new user starts with every channel, `allchannels`, or with none.").live(),
    setting!("acllog-max-len", "count", security.acl_log_length, integer(0..=i64::MAX as usize), "How many denials ACL LOG keeps.").live(),
    setting!("protected-mode", "yes|no", security.protected_mode, yes_no, name_in(&YES_NO),
        "Refuse other machines while the default user has no password.").live(),
    setting!("unixsocket", "path", security.unix_socket, path, show_path, "A Unix socket to listen on."),
    setting!("unixsocketperm", "mode", security.unix_socket_mode, octal_mode, |mode| format!("{mode:o}"),
        "The Unix socket's permissions, in octal; 0 leaves them to the umask."),
    setting!("tls-port", "port", security.tls.port, integer(0..=u16::MAX), "The TLS port; 0 for none."),
    setting!("tls-cert-file", "path", security.tls.certificate, path, show_path, "The server's certificate chain, in PEM."),
    setting!("tls-key-file", "path", security.tls.key, path, show_path, "Its private key, in PEM and not encrypted."),
    setting!("tls-ca-cert-file", "path", security.tls.authorities, path, show_path, "The authorities that sign the certificates of clients and of other servers, in PEM."),
    setting!("tls-client-cert-file", "path", security.tls.outgoing_certificate, path, show_path, "The certificate to show when connecting to another server.")
        .default("that of tls-cert-file"),
    setting!("tls-client-key-file", "path", security.tls.outgoing_key, path, show_path, "Its private key."),
    setting!("tls-auth-clients", "yes|no|optional", security.tls.client_certificates, one_of(&CLIENT_CERTIFICATES), name_in(&CLIENT_CERTIFICATES),
        "Whether clients must show a certificate."),
    setting!("tls-session-caching", "yes|no", security.tls.resumes_sessions, yes_no, name_in(&YES_NO), "Whether a client may resume a session."),
    setting!("tls-prefer-server-ciphers", "yes|no", security.tls.picks_cipher, yes_no, name_in(&YES_NO), "Whether the server's order of cipher suites decides, or the client's."),
    Setting::new("tls-protocols", "version", "The versions to accept: TLSv1.2, TLSv1.3 or both.", crate::config::tls::show_versions, crate::config::tls::set_versions).words(),
];

fn octal_mode(text: &str) -> Result<u32, String> {
    u32::from_str_radix(text, 8)
        .ok()
        .filter(|mode| *mode <= 0o777)
        .ok_or("argument must be an octal mode, such as 700".into())
}

pub fn set_password(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    settings.security.requirepass.clone_from(&words[0]);
    Users::change(settings, |users| {
        Arc::make_mut(users.entry(DEFAULT_USER.into()).or_default()).set_only_password(words[0].as_bytes());
    });
    Ok(())
}

/// A line describes its user whole, starting from one that may do nothing.
pub fn define_user(settings: &mut Settings, commands: CommandIds, words: &[String]) -> Result<(), String> {
    let (name, rules) = words.split_first().ok_or("a user starts with its name")?;
    let mut user = User::new(name_of(name.as_bytes())?, settings.security.all_channels);
    user.apply(commands, settings.security.all_channels, rules)?;
    if name == DEFAULT_USER && user.no_password && !settings.security.requirepass.is_empty() {
        return Err("this makes the default user nopass, which would undo requirepass".into());
    }
    Users::change(settings, |users| users.insert(name.clone(), Arc::new(user)));
    Ok(())
}

pub fn user_lines(settings: &Settings) -> Vec<String> {
    if settings.security.acl_file.is_none() { describe_users(settings) } else { Vec::new() }
}

pub fn describe_users(settings: &Settings) -> Vec<String> {
    let Users(users) = &settings.security.users;
    let line = |user: &Arc<User>| {
        user.describe()
            .split(|byte| *byte == b' ')
            .skip(1)
            .map(quoted_if_need_be)
            .collect::<Vec<_>>()
            .join(" ")
    };
    users.values().map(line).collect()
}
