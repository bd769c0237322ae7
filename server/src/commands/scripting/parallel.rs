//! `parallel-scripts`: a script that holds only the keys that it has declared.
//!
//! Until it has had an effect, it can be stopped and run again with the whole keyspace, and nobody can tell.

use crate::exec::admission::{Refusal, admit};
use crate::exec::wait::Awaited;
use crate::exec::{Args, Context, Effect, Error, Flags, Outcome, Spec};

/// A command's keys are looked up among the declared ones one by one.
const MAX_KEYS: usize = 64;
/// A script that takes longer starts again alone, where it can be killed.
const PATIENCE_US: u64 = 10_000;

const UNDECLARED: Error = Error::new(
    "ERR with parallel-scripts, a script that has written may use only the keys in KEYS, in its own database",
);

pub struct Confinement<'k> {
    keys: Args<'k>,
    until_us: u64,
    has_effects: bool,
    must_run_alone: bool,
}

impl<'k> Confinement<'k> {
    pub fn suits(keys: Args<'_>) -> bool {
        (1..=MAX_KEYS).contains(&keys.len())
    }

    pub fn lock(cx: &mut Context<'_>, keys: Args<'k>) -> Confinement<'k> {
        cx.keyspace.lock(keys.iter().copied());
        let until_us = cx.keyspace.now().monotonic_us + PATIENCE_US;
        Confinement { keys, until_us, has_effects: false, must_run_alone: false }
    }

    pub fn check(&mut self, spec: &Spec, args: Args<'_>) -> Outcome {
        let is_inside = !spec.runs_alone(args)
            && !spec.flags.contains(Flags::OWN_LOCKS)
            && spec.keys_of(args).all(|key| self.keys.contains(&key));
        self.must_run_alone |= !is_inside && !self.has_effects;
        if !is_inside || self.must_run_alone {
            return Err(UNDECLARED);
        }
        self.has_effects |= spec.flags.effect() > Effect::None;
        Ok(())
    }

    pub fn note_time(&mut self, now_us: u64) {
        self.must_run_alone |= now_us >= self.until_us && !self.has_effects;
    }

    /// Whether this run is void.
    pub fn must_run_alone(&self) -> bool {
        self.must_run_alone
    }
}

/// Trades the share for the whole keyspace, and has the request admitted again.
/// False if the request has been held instead.
pub fn widen(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<bool> {
    let spec = cx.server.commands.resolve(args)?;
    cx.keyspace.finish();
    if !cx.worker.enter_alone(cx.keyspace) {
        return Err(Error::BUSY);
    }
    match admit(cx, spec, args) {
        Ok(()) => Ok(true),
        Err(Refusal::Held { until_us }) => {
            cx.session.begin_wait(Awaited::Admission, Some(until_us));
            Ok(false)
        }
        Err(refusal) => Err(refusal.into_error(cx)),
    }
}
