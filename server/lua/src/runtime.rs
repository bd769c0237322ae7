//! What native functions share, and the two limits on a script: its memory and `SCRIPT KILL`.

use std::alloc::{self, Layout};
use std::cell::{Cell, RefCell, RefMut};
use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use herdless_protocol::{Output, Protocol};
use mlua_sys::lua_State;

use crate::library::JsonOptions;
use crate::stack::{Frame, Stack};
use crate::{Failure, Host};

/// How many calls, turns of a loop or steps of a pattern pass between two questions to the host.
const STEPS_PER_CHECK: u32 = 256;
const ALIGNMENT: usize = 16;

pub const KILLED: &str = "ERR Script killed by user with SCRIPT KILL...";
/// Luau's words for a refused allocation.
pub const NO_MEMORY: &str = "not enough memory";

#[derive(Default)]
pub struct Runtime {
    /// The protocol of the replies to `redis.call`. A script can change it and the next two, and each starts afresh.
    pub protocol: Cell<Protocol>,
    pub random_state: Cell<Option<u64>>,
    pub json: Cell<JsonOptions>,
    /// The reply to a command and, in the end, the script's own.
    pub scratch: RefCell<Output>,
    largest_reply: Cell<usize>,
    pub failure: Cell<Option<Failure>>,
    /// From the sandbox to the function that starts a run.
    pub job: Cell<*mut c_void>,
    host: Cell<Option<NonNull<dyn Host>>>,
    killed: Cell<bool>,
    steps_left: Cell<u32>,
    used_bytes: Cell<usize>,
    /// The most that may be used. `None` outside a script.
    ceiling: Cell<Option<usize>>,
    /// Luau does not collect when an allocation is refused, so that is done from this much on.
    collect_at: Cell<usize>,
    allowance: Cell<usize>,
}

impl Runtime {
    /// Runs `script` with a host and a number of bytes that it may allocate.
    pub fn lend<T>(&self, host: &mut dyn Host, allowance: usize, script: impl FnOnce() -> T) -> T {
        struct Loan<'r>(&'r Runtime);
        impl Drop for Loan<'_> {
            fn drop(&mut self) {
                self.0.host.set(None);
                self.0.ceiling.set(None);
            }
        }
        // SAFETY: only the lifetime changes, and the loan takes the pointer back before `host` is free again.
        let host = unsafe { std::mem::transmute::<NonNull<dyn Host + '_>, NonNull<dyn Host>>(host.into()) };
        let _loan = Loan(self);
        self.host.set(Some(host));
        self.protocol.take();
        self.random_state.take();
        self.json.take();
        self.killed.set(false);
        self.steps_left.set(STEPS_PER_CHECK);
        self.allowance.set(allowance);
        self.ceiling.set(Some(self.used_bytes().saturating_add(allowance)));
        self.plan_collection();
        script()
    }

    pub fn with_host<T>(&self, ask: impl FnOnce(&mut dyn Host) -> T) -> T {
        let mut host = self.host.take().expect("Lua code runs only during a loan");
        // SAFETY: the loan still lasts, and the pointer is out of its cell, so this borrow is the only one.
        let answer = ask(unsafe { host.as_mut() });
        self.host.set(Some(host));
        answer
    }

    /// The scratch buffer, emptied.
    pub fn fresh_scratch(&self, protocol: Protocol) -> RefMut<'_, Output> {
        let mut scratch = self.scratch.borrow_mut();
        let length = scratch.len();
        self.largest_reply.set(self.largest_reply.get().max(length));
        scratch.consume(length);
        scratch.protocol = protocol;
        scratch
    }

    /// The bytes of Lua's heap and of the scratch buffer.
    pub fn memory(&self) -> usize {
        self.used_bytes() + self.largest_reply.get().max(self.scratch.borrow().len())
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.get()
    }

    pub fn is_killed(&self) -> bool {
        self.killed.get()
    }

    /// Raises an error if a buffer outside Lua's heap would be larger than a script's memory.
    pub fn check_buffer(&self, stack: Stack, bytes: usize) {
        if bytes > self.allowance.get() {
            stack.push_text(NO_MEMORY);
            stack.raise();
        }
    }

    /// Counts a step of work. Once the script is killed every step raises, so `pcall` cannot keep it going.
    #[inline]
    pub fn step(&self, stack: Stack) {
        match self.steps_left.get() {
            0 => self.check(stack),
            left => self.steps_left.set(left - 1),
        }
    }

    #[cold]
    fn check(&self, stack: Stack) {
        if self.host.get().is_none() {
            return;
        }
        if self.killed.get() || self.with_host(|host| host.is_killed()) {
            self.killed.set(true);
            stack.reserve(1);
            stack.push_text(KILLED);
            stack.raise();
        }
        if self.used_bytes() > self.collect_at.get() {
            stack.collect_garbage();
            self.plan_collection();
        }
        self.steps_left.set(STEPS_PER_CHECK);
    }

    /// Halfway to the ceiling, but not so soon that a script near it does nothing but collect.
    fn plan_collection(&self) {
        let room = self.ceiling.get().unwrap_or(usize::MAX).saturating_sub(self.used_bytes());
        self.collect_at.set(self.used_bytes() + (room / 2).max(self.allowance.get() / 16));
    }
}

/// Luau's interrupt. `collector_state` is negative unless the collector calls, which cannot take an error.
///
/// # Safety
/// `state` is a sandbox's, and is running.
pub unsafe extern "C-unwind" fn interrupt(state: *mut lua_State, collector_state: c_int) {
    if collector_state < 0 {
        // SAFETY: the caller's promise. A step takes nothing from the stack.
        let frame = unsafe { Frame::new(state) };
        frame.stack().runtime().step(frame.stack());
    }
}

/// Luau's allocator.
///
/// # Safety
/// `runtime` is a live [`Runtime`], and `block` is null or came from here with the size `old`.
pub unsafe extern "C" fn allocate(
    runtime: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: the caller's promise.
    let runtime = unsafe { &*runtime.cast::<Runtime>() };
    let old = if block.is_null() { 0 } else { old };
    let used = (runtime.used_bytes() - old).saturating_add(new);
    let (Ok(old_layout), Ok(new_layout)) =
        (Layout::from_size_align(old, ALIGNMENT), Layout::from_size_align(new, ALIGNMENT))
    else {
        return ptr::null_mut();
    };
    if new > old && used > runtime.collect_at.get() {
        runtime.steps_left.set(0);
        if runtime.ceiling.get().is_some_and(|ceiling| used > ceiling) {
            return ptr::null_mut();
        }
    }
    // SAFETY: no size that is passed on is zero, and `old_layout` is what `block` was allocated with.
    let moved = unsafe {
        match (old, new) {
            (0, 0) => ptr::null_mut(),
            (0, _) => alloc::alloc(new_layout),
            (_, 0) => {
                alloc::dealloc(block.cast(), old_layout);
                ptr::null_mut()
            }
            _ => alloc::realloc(block.cast(), old_layout, new),
        }
    };
    if new == 0 || !moved.is_null() {
        runtime.used_bytes.set(used);
    }
    moved.cast()
}
