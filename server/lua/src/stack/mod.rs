//! Luau's C interface, made safe for the rest of this crate.
//!
//! Luau checks its callers only in debug builds, so these wrappers do, and panic at an index that names no slot,
//! at a table that is none, and at an attempt to take away a string whose bytes are borrowed (see [`Text`]).
//! Luau makes room for each push itself.
//!
//! Whatever allocates may raise. That is a C++ exception, which unwinds Rust's frames and runs their destructors,
//! and ends the process unless it is under [`Stack::protected_call`].

/// Makes a `fn(Stack) -> Results` callable from Lua.
macro_rules! native {
    ($function:expr) => {{
        const FUNCTION: fn($crate::stack::Stack<'_>) -> $crate::stack::Results = $function;
        unsafe extern "C-unwind" fn entry(state: *mut mlua_sys::lua_State) -> $crate::stack::Results {
            // SAFETY: Luau gives a native function a live state, and a frame of its own.
            let frame = unsafe { $crate::stack::Frame::new(state) };
            frame.stack().checked_results(FUNCTION(frame.stack()))
        }
        // SAFETY: it asks nothing of its arguments, and has no upvalues.
        unsafe { $crate::stack::Native::new(entry) }
    }};
}

/// Calls a function of the C interface on a [`Stack`].
macro_rules! api {
    ($function:ident($stack:expr $(, $argument:expr)*)) => {
        // SAFETY: the state is alive, and each wrapper in this folder has checked the slots that its call uses.
        unsafe { ffi::$function($stack.0.state $(, $argument)*) }
    };
}

mod calls;
mod tables;
#[cfg(test)]
mod tests;
mod values;

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::ptr;

pub use calls::Native;
use mlua_sys as ffi;
pub use values::{Text, Value};

use crate::runtime::Runtime;
use crate::script::Bytecode;

/// A place on the stack: from 1 at the bottom, or from -1 at the top.
pub type Index = c_int;
/// How many values a native function leaves as its results.
pub type Results = c_int;

/// Stands for the table of globals wherever a table is asked for.
pub const GLOBALS: Index = ffi::LUA_GLOBALSINDEX;

/// The slots of one running function.
pub struct Frame {
    state: *mut ffi::lua_State,
    /// How many [`Text`]s there are.
    loans: Cell<usize>,
    /// While there are any, the slots up to this one stay as they are.
    last_lent: Cell<Index>,
}

impl Frame {
    /// # Safety
    /// `state` belongs to a sandbox and outlives the frame, and nothing else takes values from its current slots
    /// while a [`Text`] of this frame lives.
    #[inline]
    pub unsafe fn new(state: *mut ffi::lua_State) -> Frame {
        Frame { state, loans: Cell::new(0), last_lent: Cell::new(0) }
    }

    #[inline]
    pub fn stack(&self) -> Stack<'_> {
        Stack(self)
    }
}

/// The stack of the running function.
#[derive(Clone, Copy)]
pub struct Stack<'f>(&'f Frame);

/// Checks.
impl<'f> Stack<'f> {
    #[inline]
    pub fn runtime(self) -> &'f Runtime {
        let callbacks = api!(lua_callbacks(self));
        // SAFETY: the sandbox points this at its runtime, which outlives the state and is only ever shared.
        unsafe { &*(*callbacks).userdata.cast() }
    }

    #[inline]
    pub fn top(self) -> Index {
        api!(lua_gettop(self))
    }

    /// The index from the bottom, if there is such a slot.
    #[inline]
    fn find(self, index: Index) -> Option<Index> {
        let top = self.top();
        let slot = if index < 0 { top + 1 + index } else { index };
        (1..=top).contains(&slot).then_some(slot)
    }

    #[inline]
    fn slot(self, index: Index) -> Index {
        self.find(index).expect("a slot on Lua's stack")
    }

    /// A slot that is about to change, as may those above it.
    #[inline]
    fn free_slot(self, index: Index) -> Index {
        let slot = self.slot(index);
        assert!(slot > self.0.last_lent.get(), "a borrowed string would leave Lua's stack");
        slot
    }
}

/// Pushing and moving.
impl Stack<'_> {
    pub fn reserve(self, slots: u16) {
        api!(luaL_checkstack_(self, slots.into(), c"too many values".as_ptr()));
    }

    pub fn push_nil(self) {
        api!(lua_pushnil(self));
    }

    pub fn push_null(self) {
        api!(lua_pushlightuserdata(self, ptr::null_mut()));
    }

    pub fn push_boolean(self, value: bool) {
        api!(lua_pushboolean(self, value.into()));
    }

    pub fn push_number(self, number: f64) {
        api!(lua_pushnumber(self, number));
    }

    #[inline]
    pub fn push_text(self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        api!(lua_pushlstring_(self, text.as_ptr().cast(), text.len()));
    }

    /// Pushes the compiler's output as a function. False if it is an error, which is pushed instead.
    pub fn push_bytecode(self, name: &CStr, bytecode: &Bytecode) -> bool {
        let bytes = bytecode.bytes();
        self.reserve(1);
        api!(luau_load(self, name.as_ptr(), bytes.as_ptr().cast(), bytes.len(), 0)) == 0
    }

    pub fn push_copy(self, index: Index) {
        api!(lua_pushvalue(self, self.slot(index)));
    }

    pub fn pop(self, count: u8) {
        self.set_top(self.top() - Index::from(count));
    }

    #[inline]
    pub fn set_top(self, top: Index) {
        assert!(top >= self.0.last_lent.get(), "a borrowed string would leave Lua's stack");
        api!(lua_settop(self, top));
    }

    /// Moves the top value down to `index`, above which the others move up.
    pub fn insert(self, index: Index) {
        api!(lua_insert(self, self.free_slot(index)));
    }

    /// Pops a value into `index`.
    pub fn replace(self, index: Index) {
        api!(lua_replace(self, self.free_slot(index)));
    }

    /// Pops a value into the registry, and returns its position there.
    pub fn keep(self) -> c_int {
        let position = api!(lua_ref(self, self.slot(-1)));
        self.pop(1);
        position
    }

    /// Pushes what [`Stack::keep`] has put at `position`.
    pub fn push_kept(self, position: c_int) {
        api!(lua_rawgeti_(self, ffi::LUA_REGISTRYINDEX, position));
    }

    pub fn collect_garbage(self) {
        api!(lua_gc(self, ffi::LUA_GCCOLLECT, 0));
    }
}
