//! Reading slots.

use std::ffi::{CStr, c_int};
use std::ops::Deref;
use std::slice;

use mlua_sys as ffi;

use super::{Frame, Index, Stack};

#[derive(PartialEq)]
pub enum Value<'f> {
    /// Also an argument that is missing.
    Nil,
    Boolean(bool),
    Number(f64),
    String(Text<'f>),
    Table,
    /// `cjson.null`.
    Null,
    /// A function or a coroutine.
    Other,
}

/// The bytes of a string on the stack. Until it is dropped, its slot and those below cannot be popped or replaced,
/// so the collector leaves the string alone.
pub struct Text<'f> {
    frame: &'f Frame,
    bytes: &'f [u8],
}

impl<'f> Text<'f> {
    /// Keeps the slot until the function returns.
    #[inline]
    pub fn for_good(self) -> &'f [u8] {
        std::mem::ManuallyDrop::new(self).bytes
    }
}

impl Drop for Text<'_> {
    #[inline]
    fn drop(&mut self) {
        self.frame.loans.update(|loans| loans - 1);
        if self.frame.loans.get() == 0 {
            self.frame.last_lent.set(0);
        }
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl PartialEq for Text<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl<'f> Stack<'f> {
    #[inline]
    pub(super) fn kind(self, index: Index) -> c_int {
        self.find(index).map_or(ffi::LUA_TNONE, |slot| api!(lua_type(self, slot)))
    }

    #[inline]
    pub fn value(self, index: Index) -> Value<'f> {
        let Some(slot) = self.find(index) else { return Value::Nil };
        match api!(lua_type(self, slot)) {
            ffi::LUA_TNIL => Value::Nil,
            ffi::LUA_TBOOLEAN => Value::Boolean(api!(lua_toboolean(self, slot)) != 0),
            ffi::LUA_TNUMBER => Value::Number(api!(lua_tonumber(self, slot))),
            ffi::LUA_TSTRING => self.lend(slot).map_or(Value::Nil, Value::String),
            ffi::LUA_TTABLE => Value::Table,
            ffi::LUA_TLIGHTUSERDATA => Value::Null,
            _ => Value::Other,
        }
    }

    pub fn is_true(self, index: Index) -> bool {
        self.find(index).is_some_and(|slot| api!(lua_toboolean(self, slot)) != 0)
    }

    /// A string, or a number, which becomes a string in its slot.
    #[inline]
    pub fn text(self, index: Index) -> Option<Text<'f>> {
        self.lend(self.find(index)?)
    }

    #[inline]
    fn lend(self, slot: Index) -> Option<Text<'f>> {
        let (frame, mut length) = (self.0, 0);
        let start = api!(lua_tolstring(self, slot, &mut length));
        (!start.is_null()).then(|| {
            frame.loans.update(|loans| loans + 1);
            frame.last_lent.update(|last| last.max(slot));
            // SAFETY: Luau gave this length for these bytes, never moves a string, and frees none that is in a slot.
            Text { frame, bytes: unsafe { slice::from_raw_parts(start.cast(), length) } }
        })
    }

    /// A number, or a string that spells one.
    pub fn number(self, index: Index) -> Option<f64> {
        let (slot, mut is_number) = (self.find(index)?, 0);
        let number = api!(lua_tonumberx(self, slot, &mut is_number));
        (is_number != 0).then_some(number)
    }

    pub fn type_name(self, index: Index) -> &'static str {
        let name = api!(lua_typename(self, self.kind(index)));
        // SAFETY: the names of types are constants.
        unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default()
    }

    /// An argument, which keeps its slot until the function returns.
    pub fn text_argument(self, index: Index) -> &'f [u8] {
        self.text(index).unwrap_or_else(|| self.wrong_type(index, "string")).for_good()
    }

    pub fn number_argument(self, index: Index) -> f64 {
        self.number(index).unwrap_or_else(|| self.wrong_type(index, "number"))
    }

    /// A number without its fraction, or `default` for nil.
    pub fn integer_argument_or(self, index: Index, default: i64) -> i64 {
        if self.value(index) == Value::Nil { default } else { self.number_argument(index) as i64 }
    }
}
