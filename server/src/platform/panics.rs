//! What a panic does. In a command it costs that connection. Anywhere else on one of the server's threads it
//! aborts the process, since a server that has lost a thread would hang its clients and still look healthy.

use std::cell::Cell;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::Once;

#[derive(Clone, Copy)]
enum Consequence {
    /// The thread is the embedder's.
    NotOurs,
    Abort,
    Unwind,
}

thread_local! {
    static CONSEQUENCE: Cell<Consequence> = const { Cell::new(Consequence::NotOurs) };
}

/// From now on, a panic of this thread aborts the process.
pub fn make_fatal() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| match CONSEQUENCE.get() {
            Consequence::NotOurs => earlier(info),
            Consequence::Unwind => {
                log(info, "closing a connection after a panic in its command; this is a bug")
            }
            Consequence::Abort => {
                log(info, "aborting after a panic; this is a bug");
                std::process::abort();
            }
        }));
    });
    CONSEQUENCE.set(Consequence::Abort);
}

/// Runs a connection's turn, and gives `None` if it panicked.
#[inline]
pub fn contain<T>(turn: impl FnOnce() -> T) -> Option<T> {
    let outer = CONSEQUENCE.replace(Consequence::Unwind);
    let result = panic::catch_unwind(AssertUnwindSafe(turn));
    CONSEQUENCE.set(outer);
    result.ok()
}

fn log(info: &PanicHookInfo<'_>, message: &str) {
    let (current, cause) = (std::thread::current(), info.payload_as_str().unwrap_or_default());
    let (thread, place) = (current.name().unwrap_or_default(), info.location().map(ToString::to_string));
    if tracing::enabled!(tracing::Level::ERROR) {
        tracing::error!(thread, place, ?cause, "{message}");
    } else {
        // There is nowhere else to complain to.
        let _ = writeln!(std::io::stderr(), "herdless: {message}: thread {thread} at {place:?}: {cause:?}");
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;
    use crate::platform::control_plane::ControlPlane;
    use crate::platform::threads::Threads;

    const PLACE: &str = "HERDLESS_TEST_PANIC_IN";

    fn panic_in(place: &str) {
        let fail = || panic!("first line\nsecond line");
        match place {
            "thread" => Threads::default().spawn("doomed", fail).unwrap(),
            "turn" => Threads::default().spawn("doomed", move || assert!(contain(fail).is_none())).unwrap(),
            "task" => ControlPlane::start().unwrap().link().wait(async move { fail() }).unwrap(),
            _ => {
                let blocking = async move { drop(tokio::task::spawn_blocking(fail).await) };
                ControlPlane::start().unwrap().link().wait(blocking).unwrap();
            }
        }
    }

    #[test]
    fn a_panic_is_one_line_and_aborts_unless_it_is_in_a_turn() {
        if let Ok(place) = std::env::var(PLACE) {
            return panic_in(&place);
        }
        for place in ["thread", "task", "blocking task", "turn"] {
            let mut child = Command::new(std::env::current_exe().unwrap());
            let scratch = tempfile::tempdir().unwrap();
            let output =
                child.arg("a_panic_is_one_line").env(PLACE, place).current_dir(&scratch).output().unwrap();
            let log = String::from_utf8(output.stderr).unwrap();
            assert!(log.lines().count() == 1 && log.contains("second line"), "{place}: {log}");
            assert_eq!(output.status.signal(), (place != "turn").then_some(6), "{place}");
        }
    }
}
