//! Functions, calls and errors.

use std::ffi::{CStr, c_int};

use mlua_sys as ffi;

use super::{Index, Results, Stack};

/// A function that Lua can call. `native!` makes one.
#[derive(Clone, Copy)]
pub struct Native(ffi::lua_CFunction);

impl Native {
    /// # Safety
    /// `function` can be called with any arguments, and has no upvalues and no continuation.
    pub const unsafe fn new(function: ffi::lua_CFunction) -> Native {
        Native(function)
    }
}

impl Stack<'_> {
    pub fn push_native(self, name: &'static CStr, function: Native) {
        api!(lua_pushcfunctiond(self, function.0, name.as_ptr()));
    }

    /// # Safety
    /// As for [`Native::new`], if the slot holds a native function.
    pub unsafe fn native(self, index: Index) -> Option<Native> {
        api!(lua_tocfunction(self, self.slot(index))).map(Native)
    }

    /// For the end of a native function.
    #[inline]
    pub fn checked_results(self, results: Results) -> Results {
        assert!((0..=self.top()).contains(&results), "more results than values on Lua's stack");
        results
    }

    /// Calls the function under the top `arguments` values. False if it raised, which leaves the error.
    pub fn protected_call(self, arguments: c_int, results: Option<u8>, handler: Option<Index>) -> bool {
        let function = self.function_under(arguments);
        let handler = handler.map_or(0, |handler| self.slot(handler));
        assert!(handler < function, "an error handler above its function");
        api!(lua_pcall(self, arguments, results.map_or(ffi::LUA_MULTRET, c_int::from), handler)) == 0
    }

    /// Calls the function under the top `arguments` values, for one result.
    pub fn call(self, arguments: c_int) {
        self.function_under(arguments);
        api!(lua_call(self, arguments, 1));
    }

    fn function_under(self, arguments: c_int) -> Index {
        assert!(arguments >= 0);
        self.free_slot(-arguments - 1)
    }

    /// Hands this call's arguments to another native function.
    pub fn continue_in(self, function: Native) -> Results {
        assert!(self.0.loans.get() == 0, "a borrowed string could leave Lua's stack");
        // SAFETY: it gets a live state with a frame, as it would from Luau.
        unsafe { function.0(self.0.state) }
    }

    /// The chunk's name and the line of the Lua function that is `level` calls up, if it is one.
    pub fn place(self, level: u8) -> Option<(Vec<u8>, c_int)> {
        // SAFETY: the record is integers and pointers, which may be zero.
        let mut record: ffi::lua_Debug = unsafe { std::mem::zeroed() };
        let found = api!(lua_getinfo(self, level.into(), c"sl".as_ptr(), &mut record)) != 0;
        // SAFETY: `s` has set the source, which lives as long as its function.
        let source = || unsafe { CStr::from_ptr(record.source) }.to_bytes().to_vec();
        (found && record.currentline > 0).then(|| (source(), record.currentline))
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
        self.free_slot(-1);
        api!(lua_error(self))
    }
}
