//! Who may connect, and what each user may do.

use super::session::Login;
use super::{Args, Context, Error, Flags, Outcome, Spec};
pub use crate::commands::acl::FAMILY;
pub use crate::config::security::{AllCommands, settings};
use crate::config::user;
use crate::config::user::{Denial, User};
use crate::config::users::Users;
pub use crate::services::denials::DenialLog;
use crate::services::denials::Reason;
use crate::shared::client::DEFAULT_USER;

/// Checks that this connection's user may run this command on these keys and channels, and logs a denial.
pub fn check_permissions(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    let Err(denial) = judge(cx, spec, args).ok_or("NOAUTH Authentication required.")? else { return Ok(()) };
    let user = cx.session.client.identity.lock().user.clone();
    let (reason, object, what) = match denial {
        Denial::Command => {
            let what = format!("User {user} has no permissions to run the '{}' command", spec.name);
            (Reason::Command, spec.name.as_bytes(), what)
        }
        Denial::Key(key) => (Reason::Key, key, "No permissions to access a key".into()),
        Denial::Channel(channel) => (Reason::Channel, channel, "No permissions to access a channel".into()),
    };
    cx.server.part::<DenialLog>().record(cx, reason, object, user.as_bytes());
    Err(format!("NOPERM {what}").into())
}

pub fn is_permitted(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> bool {
    judge(cx, spec, args) == Some(Ok(()))
}

/// `None` if the connection has no user.
fn judge<'a>(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'a>) -> Option<Result<(), Denial<'a>>> {
    if spec.flags.contains(Flags::NO_AUTH) {
        return Some(Ok(()));
    }
    let logged_in = cx.is_logged_in();
    let (login, version) = (&mut cx.session.login, cx.worker.settings_version);
    if login.user.as_ref().is_none_or(|(known_in, _)| *known_in != version) {
        let user = Users::of(&cx.worker.settings).get(cx.session.client.identity.lock().user.as_bytes());
        login.user = user.map(|user| (version, user.clone() as _));
    }
    let user = login.user.as_ref().filter(|_| logged_in)?.1.downcast_ref::<User>()?;
    login.unrestricted_in = user.is_unrestricted().then_some(version);
    Some(user.check(spec, args))
}

pub fn may_read_all_keys(cx: &Context<'_>) -> bool {
    let user = cx.session.login.user.as_ref().and_then(|(_, user)| user.downcast_ref::<User>());
    cx.session.is_primary || user.is_some_and(User::may_read_all_keys)
}

/// No user means the default one, as old clients log in.
pub fn log_in(cx: &mut Context<'_>, user: Option<&[u8]>, password: &[u8]) -> Outcome {
    let found = Users::of(&cx.worker.settings).get(user.unwrap_or(DEFAULT_USER.as_bytes()));
    if user.is_none() && found.is_some_and(|user| user.no_password) {
        return Err(Error::new(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        ));
    }
    // Hashing first keeps the time from telling which users exist.
    let hash = user::hash(password);
    let Some(user) = found.filter(|user| user.accepts(&hash)) else {
        let command = cx.session.last_command.map_or("", |id| cx.server.commands.get(id).name);
        let object: &[u8] = if command == "hello" { b"HELLO" } else { b"AUTH" };
        cx.server.part::<DenialLog>().record(
            cx,
            Reason::Auth,
            object,
            user.unwrap_or(DEFAULT_USER.as_bytes()),
        );
        return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
    };
    cx.session.client.identity.lock().user.clone_from(&user.name);
    cx.session.login = Login { authenticated: true, ..Login::default() };
    Ok(())
}

pub fn has_user(cx: &Context<'_>, name: &[u8]) -> bool {
    Users::of(&cx.worker.settings).get(name).is_some()
}
