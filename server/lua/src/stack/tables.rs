//! Tables. Nothing here calls a metamethod.

use std::ffi::{CStr, c_int};

use mlua_sys as ffi;

use super::{GLOBALS, Index, Stack, Value};

/// What a table's keys are like.
pub struct Shape {
    pub pairs: usize,
    /// The greatest key, if all are positions in an array.
    pub last_position: Option<c_int>,
}

impl<'f> Stack<'f> {
    #[inline]
    fn table(self, index: Index) -> Index {
        assert!(index == GLOBALS || self.kind(index) == ffi::LUA_TTABLE, "a table on Lua's stack");
        index
    }

    pub fn push_table(self, items: usize, fields: usize) {
        let hint = |count: usize| count.min(1 << 24) as c_int;
        api!(lua_createtable(self, hint(items), hint(fields)));
    }

    /// Pushes a field's value, and returns it.
    pub fn push_field(self, table: Index, name: &CStr) -> Value<'f> {
        api!(lua_rawgetfield(self, self.table(table), name.as_ptr()));
        self.value(-1)
    }

    pub fn push_item(self, table: Index, position: c_int) {
        api!(lua_rawgeti_(self, self.table(table), position));
    }

    /// Pops a value into a field.
    pub fn set_field(self, table: Index, name: &CStr) {
        self.free_slot(-1);
        api!(lua_rawsetfield(self, self.table(table), name.as_ptr()));
    }

    /// Pops a value into a position.
    pub fn set_item(self, table: Index, position: c_int) {
        self.free_slot(-1);
        api!(lua_rawseti_(self, self.table(table), position));
    }

    /// Pops a value and the key under it into a table.
    pub fn set_pair(self, table: Index) {
        self.free_slot(-2);
        api!(lua_rawset(self, self.table(table)));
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
            cursor = api!(lua_rawiter(self, self.table(table), cursor));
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
        api!(lua_objlen_(self, self.table(table)))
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
        api!(lua_getmetatable(self, self.slot(index))) != 0
    }

    /// Pops a table, to be another's read-only metatable.
    pub fn set_metatable(self, table: Index) {
        self.set_read_only(self.free_slot(-1), true);
        api!(lua_setmetatable(self, self.table(table)));
    }

    pub fn set_read_only(self, table: Index, read_only: bool) {
        api!(lua_setreadonly(self, self.table(table), read_only.into()));
    }

    /// Opens Luau's own libraries.
    pub fn open_libraries(self) {
        assert!(self.top() == 0, "Luau's libraries take the whole stack");
        api!(luaL_openlibs(self));
    }

    /// Lets Luau look up library functions once, when it loads a script.
    pub fn promise_constant_globals(self) {
        api!(lua_setsafeenv(self, GLOBALS, 1));
    }
}
