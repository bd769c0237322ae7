//! Who a connection is, and what its user may do.

use super::admission::Refusal;
use super::session::Login;
use super::{Args, Context, Error, Flags, KeyFlags, Origin, Outcome, Spec};
use crate::config::selector::Selector;
use crate::config::user::{self, User};
use crate::config::users::DEFAULT_USER;
use crate::services::denials::{Denied, NAME_BYTES, Reason};

/// What is denied, by name.
type Denial<'a> = (Reason, &'a [u8]);

/// Checks that this connection's user may run this command on these keys and channels, and logs a denial.
#[inline(always)]
pub fn authorize(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> Result<(), Refusal> {
    if cx.is_unrestricted() { Ok(()) } else { authorize_in_full(cx, spec, args) }
}

#[inline(never)]
fn authorize_in_full(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> Result<(), Refusal> {
    let Err((reason, object)) = judge(cx, spec, args).ok_or("NOAUTH Authentication required.")? else {
        return Ok(());
    };
    let user = cx.session.client.identity.lock().user.clone();
    log_denial(cx, reason, object, user.as_bytes());
    Err(Refusal::Denied(match reason {
        Reason::Key => "No permissions to access a key".into(),
        Reason::Channel => "No permissions to access a channel".into(),
        _ => format!("User {user} has no permissions to run the '{}' command", spec.name),
    }))
}

/// What [`authorize`] asks, with no record of a denial.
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
        let user = cx.worker.settings.security.users.get(cx.session.client.identity.lock().user.as_bytes());
        login.user = user.map(|user| (version, user.clone()));
    }
    let (_, user) = login.user.as_ref().filter(|_| logged_in)?;
    login.unrestricted_in = user.root.is_unrestricted().then_some(version);
    Some(check(user, spec, args))
}

/// If none of the user's selectors allows the request, the denial is that of the one which got furthest.
pub fn check<'a>(user: &User, spec: &'static Spec, args: Args<'a>) -> Result<(), Denial<'a>> {
    let progress =
        |(reason, object): Denial<'_>| (reason as u8, args.iter().position(|arg| std::ptr::eq(*arg, object)));
    let mut furthest = (Reason::Command, spec.name.as_bytes());
    for selector in user.permissions() {
        let Err(denial) = check_selector(selector, spec, args) else { return Ok(()) };
        furthest = std::cmp::max_by_key(denial, furthest, |denial| progress(*denial));
    }
    Err(furthest)
}

fn check_selector<'a>(selector: &Selector, spec: &'static Spec, args: Args<'a>) -> Result<(), Denial<'a>> {
    if !selector.may_run(spec.id, args.get(1).copied()) {
        return Err((Reason::Command, spec.name.as_bytes()));
    }
    for (key, flags) in spec.keys_with_flags(args) {
        let writes = flags.intersects(KeyFlags::INSERT | KeyFlags::UPDATE | KeyFlags::DELETE);
        if !selector.may_use_key(key, flags.contains(KeyFlags::ACCESS), writes) {
            return Err((Reason::Key, key));
        }
    }
    if spec.flags.contains(Flags::WRITES_ANY_KEY) && !selector.may_write_all_keys() {
        return Err((Reason::Key, b"*"));
    }
    let channels = match spec.name {
        "publish" | "spublish" => &args[1..2],
        "subscribe" | "ssubscribe" | "psubscribe" => &args[1..],
        _ => &[],
    };
    let denied =
        channels.iter().find(|channel| !selector.may_use_channel(channel, spec.name == "psubscribe"));
    denied.map_or(Ok(()), |channel| Err((Reason::Channel, channel)))
}

#[cold]
fn log_denial(cx: &Context<'_>, reason: Reason, object: &[u8], user: &[u8]) {
    let context = match cx.origin {
        Origin::Script => "lua",
        _ if cx.origin == Origin::Transaction || cx.session.transaction.is_some() => "multi",
        _ => "toplevel",
    };
    let [object, user] = [object, user].map(|name| name[..name.len().min(NAME_BYTES)].to_vec());
    cx.session.publish(0, cx.out);
    let client = cx.session.client.describe(cx.keyspace.now().monotonic_us);
    let most_kept = cx.worker.settings.security.acl_log_length;
    cx.server.denials.record(
        Denied { reason, context, object, user },
        client,
        cx.keyspace.unix_ms(),
        most_kept,
    );
}

/// Asked by a command that has been admitted. The selector that allows it must be the one with that right.
pub fn may_read_all_keys(cx: &Context<'_>, args: Args<'_>) -> bool {
    let allows = |selector: &Selector| {
        let spec = cx.server.commands.find(args[0]);
        selector.may_read_all_keys() && spec.is_some_and(|spec| check_selector(selector, spec, args).is_ok())
    };
    cx.session.is_primary
        || cx.session.login.user.as_ref().is_some_and(|(_, user)| user.permissions().any(allows))
}

/// No user means the default one, as old clients log in.
pub fn log_in(cx: &mut Context<'_>, user: Option<&[u8]>, password: &[u8]) -> Outcome {
    let found = cx.worker.settings.security.users.get(user.unwrap_or(DEFAULT_USER.as_bytes()));
    if user.is_none() && found.is_some_and(|user| user.no_password) {
        return Err(Error::new(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        ));
    }
    // Hashing first keeps the time from telling which users exist.
    let hash = user::hash(password);
    let Some(user) = found.filter(|user| user.accepts(&hash)) else {
        let is_hello = cx.session.last_command.is_some_and(|spec| spec.name == "hello");
        log_denial(
            cx,
            Reason::Auth,
            if is_hello { b"HELLO" } else { b"AUTH" },
            user.unwrap_or(DEFAULT_USER.as_bytes()),
        );
        return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
    };
    cx.session.client.identity.lock().user.clone_from(&user.name);
    cx.session.login = Login { authenticated: true, ..Login::default() };
    Ok(())
}
