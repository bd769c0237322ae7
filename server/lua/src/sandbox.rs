//! One thread's Lua state, and a script's run in it.

use std::collections::HashMap;
use std::ffi::{CStr, c_int};
use std::rc::Rc;

use herdless_protocol::{Output, Protocol};
use mlua_sys as ffi;

use crate::runtime::{self, Runtime};
use crate::stack::{Frame, GLOBALS, Index, Results, Stack};
use crate::{Digest, Failure, Host, Script, failure, library, number, replies};

/// The two functions that stay at the bottom of the stack.
const ERROR_HANDLER: Index = 1;
const ENTRY: Index = 2;

/// A request to run a script.
pub struct Call<'a> {
    pub script: &'a Script,
    pub keys: &'a [&'a [u8]],
    pub arguments: &'a [&'a [u8]],
    /// The protocol of the client that gets the reply.
    pub protocol: Protocol,
    /// The most that the script may allocate, and the most for its reply.
    pub max_bytes: usize,
}

/// A Lua state. It keeps each script that it has run, so drop it when [`Sandbox::memory`] has grown too large,
/// and after a panic.
pub struct Sandbox {
    state: *mut ffi::lua_State,
    /// The bottom of the stack.
    frame: Frame,
    /// Shared with the state.
    runtime: Rc<Runtime>,
    /// Positions in the registry.
    functions: HashMap<Digest, c_int>,
}

/// What [`enter`] works on.
struct Job<'a> {
    call: &'a Call<'a>,
    functions: &'a mut HashMap<Digest, c_int>,
}

impl Sandbox {
    /// `redis_version` is what scripts are told, such as `7.4.0`.
    pub fn new(redis_version: &str) -> Sandbox {
        number::link_printers();
        let runtime = Rc::<Runtime>::default();
        let shared = Rc::as_ptr(&runtime).cast_mut().cast();
        // SAFETY: the runtime outlives the state, which `drop` closes.
        let (state, frame) = unsafe {
            let state = ffi::lua_newstate(runtime::allocate, shared);
            assert!(!state.is_null(), "no memory for a Lua state");
            let callbacks = ffi::lua_callbacks(state);
            (*callbacks).userdata = shared;
            (*callbacks).interrupt = Some(runtime::interrupt);
            (state, Frame::new(state))
        };
        let stack = frame.stack();
        // No limit holds yet, so nothing here raises.
        library::install(stack, redis_version);
        stack.push_native(c"handler", native!(failure::record));
        stack.push_native(c"script", native!(enter));
        Sandbox { state, frame, runtime, functions: HashMap::new() }
    }

    #[cfg(test)]
    pub(crate) fn stack(&self) -> Stack<'_> {
        self.frame.stack()
    }

    /// The bytes that the state and its buffer hold.
    pub fn memory(&self) -> usize {
        self.runtime.memory()
    }

    /// Runs a script. Its reply is then to be had from [`Sandbox::write_reply`].
    pub fn run(&mut self, call: &Call<'_>, host: &mut dyn Host) -> Result<(), Failure> {
        let stack = self.frame.stack();
        let mut job = Job { call, functions: &mut self.functions };
        stack.push_copy(ENTRY);
        self.runtime.job.set((&raw mut job).cast());
        let finished =
            self.runtime.lend(host, call.max_bytes, || stack.protected_call(0, Some(0), Some(ERROR_HANDLER)));
        let mut failure = self.runtime.failure.take();
        if !finished && failure.is_none() {
            // The handler itself had no stack or memory left.
            failure = Some(Failure::raised(stack, ENTRY + 1));
        }
        stack.set_top(ENTRY);
        failure.map_or(Ok(()), |failure| Err(failure.located(&call.script.digest.0)))
    }

    /// Appends the reply of the script that has just succeeded.
    pub fn write_reply(&self, out: &mut Output) {
        self.runtime.scratch.borrow().slices().for_each(|slice| out.raw(&slice));
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // SAFETY: nothing runs in the state, and nothing uses it afterwards.
        unsafe { ffi::lua_close(self.state) }
    }
}

/// All of a run that can raise.
fn enter(stack: Stack) -> Results {
    // SAFETY: only `Sandbox::run` can reach this function, and it has just set the pointer to its job.
    let Job { call, functions } = unsafe { &mut *stack.runtime().job.take().cast::<Job<'_>>() };
    let function = *functions.entry(call.script.digest).or_insert_with(|| load(stack, call.script));
    for (name, words) in [(c"KEYS", call.keys), (c"ARGV", call.arguments)] {
        stack.push_table(words.len(), 0);
        for (position, word) in (1..).zip(words) {
            stack.push_text(word);
            stack.set_item(-2, position);
        }
        set_global(stack, name);
    }
    stack.push_kept(function);
    stack.call(0);
    replies::write_result(stack, call.protocol);
    0
}

fn load(stack: Stack, script: &Script) -> c_int {
    // Loading binds the globals that exist to their values for good.
    for name in [c"KEYS", c"ARGV"] {
        stack.push_nil();
        set_global(stack, name);
    }
    if !stack.push_bytecode(c"@user_script", &script.bytecode) {
        stack.raise();
    }
    stack.keep()
}

/// Pops a value into a global. If that raises, the run ends, and the next one locks the table again.
fn set_global(stack: Stack, name: &CStr) {
    stack.set_read_only(GLOBALS, false);
    stack.set_field(GLOBALS, name);
    stack.set_read_only(GLOBALS, true);
}
