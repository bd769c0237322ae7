//! Who may connect, and what each user may do.

mod commands;
mod settings;
mod user;
mod users;

pub use commands::FAMILY;
pub use settings::{AllCommands, settings};
use user::{Denial, User};
use users::Users;

use crate::clients::client::DEFAULT_USER;
use crate::clients::session::Login;
use crate::engine::{Args, Context, Error, Flags, Outcome, Spec};

/// Checks that this connection's user may run this command on these keys and channels.
pub fn check_permissions(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    if spec.flags.contains(Flags::NO_AUTH) {
        return Ok(());
    }
    let logged_in = cx.is_logged_in();
    let (login, version) = (&mut cx.session.login, cx.worker.settings_version);
    if login.user.as_ref().is_none_or(|(known_in, _)| *known_in != version) {
        let user = Users::of(&cx.worker.settings).get(cx.session.client.identity.lock().user.as_bytes());
        login.user = user.map(|user| (version, user.clone() as _));
    }
    let user = login.user.as_ref().and_then(|(_, user)| user.downcast_ref::<User>());
    let Some(user) = user.filter(|_| logged_in) else {
        return Err("NOAUTH Authentication required.".into());
    };
    login.unrestricted_in = user.is_unrestricted().then_some(version);
    user.check(spec, args).map_err(|denial| match denial {
        Denial::Command => {
            format!("NOPERM User {} has no permissions to run the '{}' command", user.name, spec.name).into()
        }
        Denial::Key => Error::new("NOPERM No permissions to access a key"),
        Denial::Channel => Error::new("NOPERM No permissions to access a channel"),
    })
}

pub fn may_read_all_keys(cx: &Context<'_>) -> bool {
    let user = cx.session.login.user.as_ref().and_then(|(_, user)| user.downcast_ref::<User>());
    user.is_some_and(User::may_read_all_keys)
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
    let user = found
        .filter(|user| user.accepts(&hash))
        .ok_or("WRONGPASS invalid username-password pair or user is disabled.")?;
    cx.session.client.identity.lock().user.clone_from(&user.name);
    cx.session.login = Login { authenticated: true, ..Login::default() };
    Ok(())
}

pub fn has_user(cx: &Context<'_>, name: &[u8]) -> bool {
    Users::of(&cx.worker.settings).get(name).is_some()
}
