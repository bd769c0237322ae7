//! How the engine calls the folders above it, which it cannot name.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use herdless_store::{Listener, Mutation};

use super::session::Session;
use super::{Args, Context, Outcome, Report, Server, Spec};
use crate::config::Settings;
use crate::shared::confirmation::Demand;
use crate::shared::outbox::Outbox;

/// State that a capability shares between threads, found with [`Server::part`], and the occasions it hears of.
pub trait Capability: Any + Send + Sync {
    /// Adds fields to the section of `INFO` with this title.
    fn report(&self, _section: &str, _cx: &mut Context<'_>, _report: &mut Report) {}

    fn reset_stats(&self) {}

    /// At the start, and after each change.
    fn take_settings(&self, _settings: &Settings) {}

    /// About ten times a second, on the first worker, which holds no permit.
    fn tick(&self, _server: &Server, _outbox: &Outbox) {}

    /// A connection closes or is `RESET`.
    fn clear_session(&self, _server: &Server, _session: &mut Session) {}

    /// The server is about to stop. The workers still run, though the caller may hold the whole keyspace.
    fn prepare_to_stop(&self, _server: &Server) {}
}

/// The steps of a command that one capability provides.
pub struct Hooks {
    pub check_permissions: fn(&mut Context<'_>, &'static Spec, Args<'_>) -> Outcome,
    /// Asked by a command whose permissions have been checked.
    pub may_read_all_keys: fn(&Context<'_>) -> bool,
    /// What `check_permissions` asks, with no record of a denial.
    pub is_permitted: fn(&mut Context<'_>, &'static Spec, Args<'_>) -> bool,
    /// Takes a user, unless it is the default one, and a password.
    pub log_in: fn(&mut Context<'_>, Option<&[u8]>, &[u8]) -> Outcome,
    pub has_user: fn(&Context<'_>, &[u8]) -> bool,
    /// Makes what hears of one thread's changes to the store.
    pub listener: fn(Arc<Server>, Rc<Outbox>) -> Rc<dyn Listener>,
    /// These two are the listener's methods of the same names.
    pub journal: fn(&Server, &Outbox, Mutation<'_>),
    pub seal_journal: fn(&Server, &Outbox, bool),
    /// Asks that the writes so far be confirmed, and gives the deadline. Mail says when they are.
    pub ask_replicas: fn(&Context<'_>) -> (Box<dyn Demand>, u64),
    pub deliver_mail: fn(&mut Context<'_>),
    pub end_pause: fn(&mut Context<'_>),
    pub serve_blocked_clients: fn(&mut Context<'_>),
    pub send_broadcasts: fn(&Server, &Outbox),
    pub feed_monitors: fn(&Context<'_>, &Spec, Args<'_>),
    /// These two take the microseconds that a command took.
    pub log_slow: fn(&Context<'_>, &Spec, Args<'_>, u64),
    pub log_spike: fn(&Context<'_>, &'static str, u64),
}
