//! Luau's C interface, for the rest of this crate.
//!
//! These wrappers cost nothing, and so leave the interface's rules to their callers:
//! - an index names a slot that exists, and a table where a table is needed;
//! - a function has 20 free slots, and calls [`Stack::reserve`] for more;
//! - borrowed bytes are used only while their string is on the stack or in a table there;
//! - whatever allocates may raise, and so runs under [`Stack::protected_call`].
//!
//! Debug builds of Luau assert the first two. A raised error is a C++ exception, which unwinds Rust's frames and
//! runs their destructors.

use std::ffi::{CStr, c_int};
use std::{ptr, slice};

use mlua_sys as ffi;

use crate::runtime::Runtime;

/// A place on the stack: from 1 at the bottom, or from -1 at the top.
pub type Index = c_int;
/// How many values a native function leaves as its results.
pub type Results = c_int;
pub type Native = ffi::lua_CFunction;

pub const GLOBALS: Index = ffi::LUA_GLOBALSINDEX;
pub const REGISTRY: Index = ffi::LUA_REGISTRYINDEX;

/// Makes a `fn(Stack) -> Results` callable from Lua.
macro_rules! native {
    ($function:expr) => {{
        extern "C-unwind" fn entry(state: *mut mlua_sys::lua_State) -> $crate::stack::Results {
            let function: fn($crate::stack::Stack) -> $crate::stack::Results = $function;
            function($crate::stack::Stack(state))
        }
        entry as $crate::stack::Native
    }};
}

/// Calls a function of the C interface on a [`Stack`].
macro_rules! api {
    ($function:ident($stack:expr $(, $argument:expr)*)) => {
        // SAFETY: the state is alive, and callers keep the rules at the top of this file.
        unsafe { ffi::$function($stack.0 $(, $argument)*) }
    };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Also an argument that is missing.
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table,
    /// `cjson.null`.
    Null,
    /// A function or a coroutine.
    Other,
}

/// What a table's keys are like.
pub struct Shape {
    pub pairs: usize,
    /// The greatest key, if all are positions in an array.
    pub last_position: Option<c_int>,
}

/// The stack of the running function.
#[derive(Clone, Copy)]
pub struct Stack(pub *mut ffi::lua_State);

/// Reading.
impl Stack {
    pub fn runtime(&self) -> &Runtime {
        let callbacks = api!(lua_callbacks(self));
        // SAFETY: the sandbox points this at its runtime, which outlives the state and is only ever shared.
        unsafe { &*(*callbacks).userdata.cast() }
    }

    pub fn top(self) -> Index {
        api!(lua_gettop(self))
    }

    #[inline]
    pub fn value(&self, index: Index) -> Value<'_> {
        match api!(lua_type(self, index)) {
            ffi::LUA_TNONE | ffi::LUA_TNIL => Value::Nil,
            ffi::LUA_TBOOLEAN => Value::Boolean(self.is_true(index)),
            ffi::LUA_TNUMBER => Value::Number(api!(lua_tonumber(self, index))),
            ffi::LUA_TSTRING => Value::String(self.text(index).unwrap_or_default()),
            ffi::LUA_TTABLE => Value::Table,
            ffi::LUA_TLIGHTUSERDATA => Value::Null,
            _ => Value::Other,
        }
    }

    pub fn is_true(self, index: Index) -> bool {
        api!(lua_toboolean(self, index)) != 0
    }

    /// A string, or a number, which becomes a string in its slot.
    #[inline]
    pub fn text(&self, index: Index) -> Option<&[u8]> {
        let mut length = 0;
        let start = api!(lua_tolstring(self, index, &mut length));
        // SAFETY: Luau gave this length for these bytes, and never moves a string.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), length) })
    }

    /// A number, or a string that spells one.
    pub fn number(self, index: Index) -> Option<f64> {
        let mut is_number = 0;
        let number = api!(lua_tonumberx(self, index, &mut is_number));
        (is_number != 0).then_some(number)
    }

    pub fn native(self, index: Index) -> Option<Native> {
        api!(lua_tocfunction(self, index))
    }

    pub fn type_name(self, index: Index) -> &'static str {
        let kind = api!(lua_type(self, index));
        let name = api!(lua_typename(self, kind));
        // SAFETY: the names of types are constants.
        unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default()
    }

    /// The chunk's name and the line of the Lua function that is `level` calls up, if it is one.
    pub fn place(self, level: c_int) -> Option<(Vec<u8>, c_int)> {
        // SAFETY: the record is integers and pointers, which may be zero.
        let mut record: ffi::lua_Debug = unsafe { std::mem::zeroed() };
        let found = api!(lua_getinfo(self, level, c"sl".as_ptr(), &mut record)) != 0;
        // SAFETY: `s` has set the source, which lives as long as its function.
        let source = || unsafe { CStr::from_ptr(record.source) }.to_bytes().to_vec();
        (found && record.currentline > 0).then(|| (source(), record.currentline))
    }
}

/// Arguments and errors.
impl Stack {
    pub fn text_argument(&self, index: Index) -> &[u8] {
        self.text(index).unwrap_or_else(|| self.wrong_type(index, "string"))
    }

    pub fn number_argument(self, index: Index) -> f64 {
        self.number(index).unwrap_or_else(|| self.wrong_type(index, "number"))
    }

    /// A number without its fraction, or `default` for nil.
    pub fn integer_argument_or(self, index: Index, default: i64) -> i64 {
        if self.value(index) == Value::Nil { default } else { self.number_argument(index) as i64 }
    }

    pub fn wrong_type(self, index: Index, expected: &str) -> ! {
        self.bad_argument(index, &format!("{expected} expected, got {}", self.type_name(index)))
    }

    pub fn invalid_option(self, index: Index) -> ! {
        let option = self.text_argument(index);
        self.bad_argument(
            index,
            &format!("invalid option '{}'", option[..option.len().min(64)].escape_ascii()),
        )
    }

    pub fn bad_argument(self, index: Index, problem: &str) -> ! {
        // SAFETY: as in `place`.
        let mut record: ffi::lua_Debug = unsafe { std::mem::zeroed() };
        api!(lua_getinfo(self, 0, c"n".as_ptr(), &mut record));
        // SAFETY: a function's name lives as long as the function.
        let name = if record.name.is_null() { c"?" } else { unsafe { CStr::from_ptr(record.name) } };
        self.fail(format!("bad argument #{index} to '{}' ({problem})", name.to_string_lossy()))
    }

    /// Raises a message, after the caller's place in the script.
    pub fn fail(self, message: impl AsRef<[u8]>) -> ! {
        self.reserve(2);
        api!(luaL_where(self, 1));
        self.push_text(message);
        api!(lua_concat(self, 2));
        self.raise()
    }

    /// Raises the top value.
    pub fn raise(self) -> ! {
        api!(lua_error(self))
    }

    /// Calls the function under the top `arguments` values. False if it raised, which leaves the error.
    pub fn protected_call(self, arguments: c_int, results: Option<Results>, handler: Option<Index>) -> bool {
        api!(lua_pcall(self, arguments, results.unwrap_or(ffi::LUA_MULTRET), handler.unwrap_or(0))) == 0
    }

    /// Hands this call's arguments to a native function that has no upvalues.
    pub fn continue_in(self, function: Native) -> Results {
        // SAFETY: it gets a live state with a native function's frame, as it would from Luau.
        unsafe { function(self.0) }
    }

    /// Calls the function under the top `arguments` values, for one result.
    pub fn call(self, arguments: c_int) {
        api!(lua_call(self, arguments, 1));
    }
}

/// Pushing and moving.
impl Stack {
    pub fn reserve(self, slots: c_int) {
        api!(luaL_checkstack_(self, slots, c"too many values".as_ptr()));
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

    pub fn push_native(self, name: &'static CStr, function: Native) {
        api!(lua_pushcfunctiond(self, function, name.as_ptr()));
    }

    /// Pushes the compiler's output as a function. False if it is an error, which is pushed instead.
    pub fn push_bytecode(self, name: &CStr, bytecode: &[u8]) -> bool {
        api!(luau_load(self, name.as_ptr(), bytecode.as_ptr().cast(), bytecode.len(), 0)) == 0
    }

    pub fn push_copy(self, index: Index) {
        api!(lua_pushvalue(self, index));
    }

    pub fn pop(self, count: c_int) {
        api!(lua_pop(self, count));
    }

    pub fn set_top(self, top: Index) {
        api!(lua_settop(self, top));
    }

    /// Moves the top value down to `index`, above which the others move up.
    pub fn insert(self, index: Index) {
        api!(lua_insert(self, index));
    }

    /// Pops a value into `index`.
    pub fn replace(self, index: Index) {
        api!(lua_replace(self, index));
    }

    /// Pops a value into the registry, and returns its position there.
    pub fn keep(self) -> c_int {
        let position = api!(lua_ref(self, -1));
        self.pop(1);
        position
    }

    pub fn collect_garbage(self) {
        api!(lua_gc(self, ffi::LUA_GCCOLLECT, 0));
    }
}

/// Tables. Nothing here calls a metamethod.
impl Stack {
    pub fn push_table(self, items: usize, fields: usize) {
        let hint = |count: usize| count.min(1 << 24) as c_int;
        api!(lua_createtable(self, hint(items), hint(fields)));
    }

    /// Pushes a field's value, and returns it.
    pub fn push_field(&self, table: Index, name: &CStr) -> Value<'_> {
        api!(lua_rawgetfield(self, table, name.as_ptr()));
        self.value(-1)
    }

    pub fn push_item(self, table: Index, position: c_int) {
        api!(lua_rawgeti_(self, table, position));
    }

    /// Pops a value into a field.
    pub fn set_field(self, table: Index, name: &CStr) {
        api!(lua_rawsetfield(self, table, name.as_ptr()));
    }

    /// Pops a value into a position.
    pub fn set_item(self, table: Index, position: c_int) {
        api!(lua_rawseti_(self, table, position));
    }

    /// Pops a value and the key under it into a table.
    pub fn set_pair(self, table: Index) {
        api!(lua_rawset(self, table));
    }

    /// Pops a value, and pushes a table that has it as its only field.
    pub fn wrap_in_table(self, name: &CStr) {
        self.push_table(0, 1);
        self.insert(-2);
        self.set_field(-2, name);
    }

    /// Calls `visit` with the indexes of each key and its value. `table` counts from the bottom.
    pub fn for_each_pair(self, table: Index, mut visit: impl FnMut(Index, Index)) {
        let (top, mut cursor) = (self.top(), 0);
        loop {
            self.runtime().step(self);
            cursor = api!(lua_rawiter(self, table, cursor));
            if cursor < 0 {
                return;
            }
            visit(top + 1, top + 2);
            self.set_top(top);
        }
    }

    pub fn shape(self, table: Index) -> Shape {
        let mut shape = Shape { pairs: 0, last_position: Some(0) };
        self.for_each_pair(table, |key, _| {
            shape.pairs += 1;
            shape.last_position = match self.value(key) {
                Value::Number(key) if key >= 1.0 && key == f64::from(key as c_int) => {
                    shape.last_position.map(|last| last.max(key as c_int))
                }
                _ => None,
            };
        });
        shape
    }

    /// Lua's `#`.
    pub fn length(self, table: Index) -> c_int {
        api!(lua_objlen_(self, table))
    }

    /// Calls `visit` with the index of each value, from position 1 to `length`.
    pub fn for_each_item(self, table: Index, length: c_int, mut visit: impl FnMut(Index)) {
        let top = self.top();
        for position in 1..=length {
            self.runtime().step(self);
            self.push_item(table, position);
            visit(top + 1);
            self.set_top(top);
        }
    }

    /// Pushes a value's metatable, if it has one.
    pub fn push_metatable(self, index: Index) -> bool {
        api!(lua_getmetatable(self, index)) != 0
    }

    /// Pops a table, to be a value's metatable.
    pub fn set_metatable(self, index: Index) {
        api!(lua_setmetatable(self, index));
    }

    pub fn set_read_only(self, table: Index, read_only: bool) {
        api!(lua_setreadonly(self, table, read_only.into()));
    }

    /// Opens Luau's own libraries.
    pub fn open_libraries(self) {
        api!(luaL_openlibs(self));
    }

    /// Lets Luau look up library functions once, when it loads a script.
    pub fn promise_constant_globals(self) {
        api!(lua_setsafeenv(self, GLOBALS, 1));
    }
}
