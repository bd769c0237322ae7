//! One run of a script: what it may do, and its commands.

use std::cell::Cell;
use std::mem::swap;

use herdless_cluster::{Slot, key_slot};
use herdless_lua::{Call, Failure, Host, LogLevel, Sandbox, Script};
use herdless_protocol::Output;
use rand::Rng;

use super::parallel::Confinement;
use crate::cluster::ownership::Redirect;
use crate::exec::admission::{self, Refusal, admit};
use crate::exec::{Args, Context, Effect, Error, Flags, Origin, Outcome, Spec, access, dispatch};
use crate::services::scripts::busy::Busy;

/// A sandbox that holds more after a script, in garbage or in old scripts, is dropped.
const MAX_IDLE_SANDBOX_BYTES: usize = 16 << 20;
/// How often a busy script lets its worker answer others.
const SERVE_EVERY_US: u64 = 1000;
/// It does so after this many checks too, since a simulated clock stands still.
const CHECKS_PER_SERVING: u32 = 256;

thread_local! {
    /// A worker's own. It is made for the first script, and taken out while one runs, so that a panic drops it.
    static SANDBOX: Cell<Option<Box<Sandbox>>> = const { Cell::new(None) };
}

pub fn keep_sandbox(cx: &Context<'_>, sandbox: Option<Box<Sandbox>>) {
    let bytes = sandbox.as_ref().map_or(0, |sandbox| sandbox.memory());
    cx.server.scripts.sandbox_bytes.lock().insert(cx.worker.index, bytes);
    SANDBOX.set(sandbox);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadWrite,
    ReadOnly,
}

/// Runs a script, and writes its reply unless it fails. The outer error says why it may not start.
/// `None` says that it has had no effect, and needs the whole keyspace.
pub fn run(
    cx: &mut Context<'_>,
    script: &Script,
    keys: Args<'_>,
    arguments: Args<'_>,
    access: Access,
) -> Outcome<Option<Result<(), Failure>>> {
    let max_bytes = cx.worker.settings.scripting.max_bytes as usize;
    let (call, db) = (Call { script, keys, arguments, protocol: cx.out.protocol, max_bytes }, cx.session.db);
    let mut running = Running::start(cx, &call, access)?;
    let sandbox = SANDBOX.take();
    let mut sandbox = sandbox.unwrap_or_else(|| Box::new(Sandbox::new(crate::platform::REDIS_VERSION)));
    let outer = std::mem::replace(&mut running.cx.origin, Origin::Script);
    let ended = sandbox.run(&call, &mut running);
    let is_void = running.is_void();
    drop(running);
    cx.origin = outer;
    cx.select(db);
    if ended.is_ok() && !is_void {
        sandbox.write_reply(cx.out);
    }
    keep_sandbox(cx, Some(sandbox).filter(|sandbox| sandbox.memory() <= MAX_IDLE_SANDBOX_BYTES));
    Ok((!is_void).then_some(ended))
}

struct Running<'r, 'c> {
    cx: &'r mut Context<'c>,
    read_only: bool,
    /// Whether memory was full at the start, and the script is not exempt.
    lacks_memory: bool,
    has_written: bool,
    /// Whether all keys must be in one hash slot, and then that slot.
    keeps_to_slot: bool,
    slot: Option<Slot>,
    /// When the script becomes busy or, once it is, when others are served next.
    due_us: u64,
    checks_since_serving: u32,
    busy: Option<Busy<'c>>,
    /// `None` if it has the whole keyspace.
    confinement: Option<Confinement<'r>>,
}

impl<'r, 'c> Running<'r, 'c> {
    fn start(cx: &'r mut Context<'c>, call: &Call<'r>, access: Access) -> Outcome<Self> {
        cx.keyspace.unlock();
        // A transaction made room as it was queued, and nothing may be evicted in the middle of it.
        let is_full = cx.origin != Origin::Transaction && cx.make_room().is_err();
        let (flags, in_cluster) =
            (call.script.shebang.unwrap_or_default(), cx.server.cluster.get().is_some());
        let lacks_memory = is_full && !flags.allow_oom;
        if flags.no_cluster && in_cluster {
            return Err("ERR Can not run script on cluster, 'no-cluster' flag is set.".into());
        }
        // A script with a first line has said whether it writes, and so is refused before it starts.
        if call.script.shebang.is_some() && !flags.no_writes {
            if !cx.session.is_primary && cx.server.store.is_replica() {
                return Err("READONLY Can not run script with write flag on readonly replica".into());
            }
            if !cx.session.is_primary {
                admission::check_durability(cx)?;
            }
            if lacks_memory {
                return Err(Error::OUT_OF_MEMORY);
            }
            if access == Access::ReadOnly {
                return Err("ERR Can not execute a script with write flag using *_ro command.".into());
            }
        }
        let keeps_to_slot = in_cluster && call.script.shebang.is_some() && !flags.allow_cross_slot_keys;
        let due_us = match cx.worker.settings.scripting.busy_threshold_ms {
            0 => u64::MAX,
            threshold_ms => cx.keyspace.now().monotonic_us.saturating_add(threshold_ms.saturating_mul(1000)),
        };
        Ok(Running {
            confinement: (!cx.worker.is_alone()).then(|| Confinement::lock(cx, call.keys)),
            cx,
            read_only: access == Access::ReadOnly || flags.no_writes,
            lacks_memory,
            has_written: false,
            keeps_to_slot,
            slot: call.keys.first().filter(|_| keeps_to_slot).map(|key| key_slot(key)),
            due_us,
            checks_since_serving: 0,
            busy: None,
        })
    }

    fn is_void(&self) -> bool {
        self.confinement.as_ref().is_some_and(Confinement::must_run_alone)
    }

    /// What a script asks of a command, besides its admission.
    fn check(&mut self, spec: &'static Spec, args: Args<'_>) -> Outcome {
        if !spec.takes(args.len()) {
            return Err("ERR Wrong number of args calling Redis command from script".into());
        }
        if spec.flags.contains(Flags::NO_SCRIPT) {
            return Err("ERR This Redis command is not allowed from script".into());
        }
        if self.read_only && spec.flags.effect() > Effect::None {
            return Err("ERR Write commands are not allowed from read-only scripts.".into());
        }
        admit(self.cx, spec, args).map_err(|refusal| self.explain(spec, refusal))?;
        // Once a script has written, stopping it would do more harm than the memory.
        if self.lacks_memory && !self.has_written && spec.flags.contains(Flags::DENY_OOM) {
            return Err(Error::OUT_OF_MEMORY);
        }
        if self.keeps_to_slot
            && spec.keys_of(args).map(key_slot).any(|slot| slot != *self.slot.get_or_insert(slot))
        {
            return Err("ERR Script attempted to access keys that do not hash to the same slot".into());
        }
        self.confinement.as_mut().map_or(Ok(()), |confinement| confinement.check(spec, args))?;
        if spec.flags.effect() >= Effect::Lease && !self.has_written {
            if self.busy.as_ref().is_some_and(|busy| !busy.may_write()) {
                return Err("ERR Script killed by user with SCRIPT KILL...".into());
            }
            self.has_written = true;
        }
        Ok(())
    }

    /// A client must not follow a redirection that comes from the middle of a script.
    fn explain(&self, spec: &Spec, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Denied(what) => format!("ERR ACL failure in script: {what}").into(),
            Refusal::Redirect(Redirect::CrossSlot) => format!(
                "ERR Command '{}' in script attempted to access keys that don't hash to the same slot",
                spec.name
            )
            .into(),
            Refusal::Redirect(Redirect::Down | Redirect::NotServed) => {
                "ERR Script attempted to access a key while the cluster is down".into()
            }
            Refusal::Redirect(_) | Refusal::Held { .. } => {
                "ERR Script attempted to access a non local key in a cluster node".into()
            }
            other => other.into_error(self.cx),
        }
    }
}

/// Redis's error, and the name that it leaves out.
fn unknown_command(cx: &Context<'_>, args: Args<'_>) -> Error {
    let has_subcommands = cx.server.commands.find(args[0]).is_some();
    let name = args[..1 + usize::from(has_subcommands)].join(&b' ');
    Error::quoting("ERR Unknown Redis command called from script: '", &name, "'")
}

impl Host for Running<'_, '_> {
    fn call(&mut self, args: Args<'_>, reply: &mut Output) {
        swap(self.cx.out, reply);
        match self.cx.server.commands.named_by(args).map(|spec| (spec, self.check(spec, args))) {
            Some((spec, Ok(()))) => _ = dispatch::call_nested(self.cx, spec, args),
            Some((_, Err(error))) if self.is_void() => self.cx.out.error(error.text()),
            Some((spec, Err(error))) => dispatch::reject(self.cx, spec, &error),
            None => self.cx.reply_error(&unknown_command(self.cx, args)),
        }
        if self.confinement.is_some() {
            self.cx.keyspace.free_replaced()
        } else {
            self.cx.keyspace.unlock()
        }
        swap(self.cx.out, reply);
    }

    fn permits(&mut self, args: Args<'_>) -> Result<bool, &'static str> {
        let spec = self
            .cx
            .server
            .commands
            .named_by(args)
            .ok_or("ERR Invalid command passed to redis.acl_check_cmd()")?;
        if !spec.takes(args.len()) {
            return Err("ERR Wrong number of args for redis.acl_check_cmd()");
        }
        Ok(access::is_permitted(self.cx, spec, args))
    }

    fn log(&mut self, level: LogLevel, message: &[u8]) {
        // As a quoted field, the text cannot pose as another line of the log.
        let text = String::from_utf8_lossy(message);
        match level {
            LogLevel::Debug => tracing::trace!(?text, "a script says"),
            LogLevel::Verbose => tracing::debug!(?text, "a script says"),
            LogLevel::Notice => tracing::info!(?text, "a script says"),
            LogLevel::Warning => tracing::warn!(?text, "a script says"),
        }
    }

    fn random_seed(&mut self) -> u32 {
        self.cx.keyspace.rng().random()
    }

    fn is_killed(&mut self) -> bool {
        let now_us = self.cx.server.clock.monotonic_us();
        if let Some(confinement) = &mut self.confinement {
            confinement.note_time(now_us);
            return confinement.must_run_alone() || self.cx.server.keyspace_lock.is_closed();
        }
        if now_us >= self.due_us {
            if self.busy.is_none() {
                tracing::warn!(client = self.cx.session.client.id, "a script is past busy-reply-threshold");
                let server = self.cx.server;
                self.busy = Some(Busy::declare(&server.scripts, &server.keyspace_lock, self.has_written));
            }
            self.due_us = now_us + SERVE_EVERY_US;
            self.checks_since_serving = CHECKS_PER_SERVING;
        }
        if self.busy.is_some() {
            self.checks_since_serving += 1;
            if self.checks_since_serving > CHECKS_PER_SERVING {
                self.checks_since_serving = 0;
                (self.cx.serve_others)();
            }
        }
        self.busy.as_ref().is_some_and(Busy::is_killed) || self.cx.server.keyspace_lock.is_closed()
    }
}
