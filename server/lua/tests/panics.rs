//! A bug in a command must cost one connection, and not the process.

use std::panic::{AssertUnwindSafe, catch_unwind};

use herdless_lua::{Call, Host, LogLevel, Sandbox, Script};
use herdless_protocol::{Output, Protocol};

struct BrokenHost;

impl Host for BrokenHost {
    fn call(&mut self, _: &[&[u8]], _: &mut Output) {
        panic!("a bug in a command");
    }

    fn permits(&mut self, _: &[&[u8]]) -> Result<bool, &'static str> {
        Ok(true)
    }

    fn log(&mut self, _: LogLevel, _: &[u8]) {}

    fn random_seed(&mut self) -> u32 {
        0
    }

    fn is_killed(&mut self) -> bool {
        false
    }
}

#[test]
fn a_panic_in_the_host_unwinds_through_lua_and_pcall() {
    let script = Script::compile(b"pcall(coroutine.wrap(function() redis.pcall('ping') end))").unwrap();
    let call =
        Call { script: &script, keys: &[], arguments: &[], protocol: Protocol::Resp2, max_bytes: 1 << 20 };
    let ended = catch_unwind(AssertUnwindSafe(|| Sandbox::new("7.4.0").run(&call, &mut BrokenHost)));
    assert_eq!(ended.unwrap_err().downcast_ref(), Some(&"a bug in a command"));
}
