//! Saving and shutting down.

use super::report::Report;
use crate::config::process::Stop;
use crate::exec::args::keyword;
use crate::exec::stop::stop;
use crate::exec::wait::Awaited;
use crate::exec::{Args, Category, Command, Context, Error, Family, Origin, Outcome};
use crate::persistence::AlreadySaving;
use crate::shared::client::Mail;
use crate::shared::gate::Reason;
use crate::shared::replication_flags::ReplicationFlags;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", category: Category::empty(), commands: &[
    Command::new("save", 1, save, flags!(ADMIN | NO_SCRIPT | NO_MULTI | WHOLE_KEYSPACE), &[])
        .doc("", "Writes the dump, while all clients wait."),
    Command::new("bgsave", -1, bgsave, flags!(ADMIN | NO_SCRIPT | WHOLE_KEYSPACE), &[])
        .doc("[SCHEDULE]", "Writes the dump as of now, while clients are served."),
    Command::new("lastsave", 1, lastsave, flags!(LOADING | STALE | FAST), &[]).category(Category::ADMIN.union(Category::DANGEROUS))
        .doc("", "Gives the Unix time of the last save, or else of the start.").tips("nondeterministic_output"),
    Command::new("shutdown", -1, shutdown, flags!(ADMIN | NO_SCRIPT | LOADING | STALE | NO_MULTI | ALLOW_BUSY | WHOLE_KEYSPACE), &[])
        .doc("[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]", "Ends the server, once its replicas have caught up and it has saved."),
]};

impl From<AlreadySaving> for Error {
    fn from(_: AlreadySaving) -> Error {
        Error::new("ERR Background save already in progress")
    }
}

fn save(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let persistence = &cx.server.persistence;
    let cut = persistence.cut(cx.keyspace, cx.worker.permit())?;
    persistence.save(cut, cx.keyspace).map_err(|error| format!("ERR cannot save: {error}"))?;
    cx.ok()
}

fn bgsave(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() > 2 || args.get(1).is_some_and(|option| &*keyword(option) != b"SCHEDULE") {
        return Err(Error::SYNTAX);
    }
    let persistence = &cx.server.persistence;
    if cx.origin == Origin::Client {
        persistence.save_in_background(persistence.cut(cx.keyspace, cx.worker.permit())?);
        cx.out.status("Background saving started");
        return Ok(());
    }
    // A cut here would halve the transaction.
    let mut state = persistence.state.lock();
    if state.started_us.is_some() {
        return Err(AlreadySaving.into());
    }
    state.scheduled = true;
    cx.out.status("Background saving scheduled");
    Ok(())
}

fn lastsave(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.int(cx.server.persistence.state.lock().saved_at.unix_us / 1_000_000);
    Ok(())
}

fn shutdown(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    const OPTIONS: [&[u8]; 5] = [b"NOSAVE", b"SAVE", b"NOW", b"FORCE", b"ABORT"];
    let mut given = [false; OPTIONS.len()];
    for option in &args[1..] {
        given[OPTIONS.iter().position(|known| known.eq_ignore_ascii_case(option)).ok_or(Error::SYNTAX)?] =
            true;
    }
    let [no_save, save, now, force, abort] = given;
    if no_save && save || abort && (no_save || save || now || force) {
        return Err(Error::SYNTAX);
    }
    if abort {
        if !cx.server.gate.is_closed_for(Reason::Stop) {
            return Err("ERR No shutdown in progress.".into());
        }
        cx.server.open_gate(Reason::Stop);
        cx.out.ok();
    } else if cx.worker.is_alone() {
        let (server, client) = (cx.worker.server.clone(), cx.session.client.clone());
        let plan = Stop { saves: (save || no_save).then_some(save), is_now: now, is_forced: force };
        let work = move || {
            if stop(&server, plan, client.id).is_err() {
                server.outbox().post(
                    &client,
                    Mail::Interrupted(b"-ERR Errors trying to SHUTDOWN. Check logs.\r\n".into()),
                );
            }
        };
        std::thread::Builder::new()
            .name("shutdown".into())
            .spawn(work)
            .map_err(|error| format!("ERR {error}"))?;
        cx.session.begin_wait(Awaited::Stop, None);
    } else if no_save {
        // A script is busy, and nothing can wait for it.
        cx.server.shut_down();
        cx.session.closing = true;
    } else {
        return Err(Error::BUSY);
    }
    Ok(())
}

/// The section of `INFO`.
pub fn report(cx: &mut Context<'_>, report: &mut Report) {
    let state = cx.server.persistence.state.lock();
    let seconds = |micros: Option<u64>| micros.map_or(-1, |micros| (micros / 1_000_000) as i64);
    let running_us = state.started_us.map(|started_us| cx.server.clock.monotonic_us() - started_us);
    report
        .field("loading", u8::from(cx.server.flags.has(ReplicationFlags::LOADING)))
        .field("async_loading", 0)
        .field(
            "rdb_changes_since_last_save",
            cx.server.persistence.changes_so_far().wrapping_sub(state.saved_changes),
        )
        .field("rdb_bgsave_in_progress", u8::from(running_us.is_some()))
        .field("rdb_last_save_time", state.saved_at.unix_us / 1_000_000)
        .field("rdb_last_bgsave_status", if state.failures_in_a_row == 0 { "ok" } else { "err" })
        .field("rdb_last_bgsave_time_sec", seconds(state.last_duration_us))
        .field("rdb_current_bgsave_time_sec", seconds(running_us))
        .field("rdb_saves", state.saves)
        .field("rdb_saves_consecutive_failures", state.failures_in_a_row)
        .field("rdb_last_load_keys_expired", state.expired_keys)
        .field("rdb_last_load_keys_loaded", state.loaded_keys)
        .zeros("current_cow_peak current_cow_size current_cow_size_age rdb_last_cow_size")
        .zeros("module_fork_in_progress module_fork_last_cow_size")
        .zeros("aof_enabled aof_rewrite_in_progress aof_rewrite_scheduled aof_rewrites aof_last_cow_size")
        .field("aof_last_rewrite_time_sec", -1)
        .field("aof_current_rewrite_time_sec", -1)
        .field("aof_last_bgrewrite_status", "ok")
        .field("aof_last_write_status", "ok");
}
