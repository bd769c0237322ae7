//! Numbers as Lua 5.1 prints them.
//!
//! Luau prints up to 17 digits where Lua 5.1 prints 14, and scripts build keys with `..`, which has no hook.
//! All of Luau's printing goes through two functions that are alone in one object file of its static library.
//! This file defines both, so the linker leaves that object out. Were it linked after all, the symbols would
//! clash and the build would fail.

use std::ffi::c_char;

const LUA_DIGITS: usize = 14;

/// C's `%.14g`.
pub fn to_text(number: f64) -> String {
    with_digits(number, LUA_DIGITS)
}

/// C's `%.*g`, for at most 17 digits.
pub fn with_digits(number: f64, digits: usize) -> String {
    if number.is_nan() {
        return if number.is_sign_negative() { "-nan" } else { "nan" }.into();
    }
    if number.is_infinite() || number == 0.0 {
        return number.to_string();
    }
    if number == number as i64 as f64 && number.abs() < 10i64.pow(digits as u32) as f64 {
        return itoa::Buffer::new().format(number as i64).into();
    }
    fn trimmed(text: &str) -> &str {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
    }
    let scientific = format!("{number:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("`{:e}` writes an exponent");
    let exponent: i32 = exponent.parse().expect("`{:e}` writes a decimal exponent");
    if (-4..digits as i32).contains(&exponent) {
        trimmed(&format!("{number:.*}", (digits as i32 - 1 - exponent) as usize)).into()
    } else {
        format!("{}e{exponent:+03}", trimmed(mantissa))
    }
}

/// C's cast to a 64-bit integer on x86-64, where all that does not fit becomes the least.
pub fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}

/// Copies `text`, and returns its end.
///
/// # Safety
/// `buffer` has room for it.
unsafe fn write(buffer: *mut c_char, text: &str) -> *mut c_char {
    // SAFETY: the caller's promise.
    unsafe {
        buffer.copy_from_nonoverlapping(text.as_ptr().cast(), text.len());
        buffer.add(text.len())
    }
}

/// `char* luai_num2str(char*, double)`
#[unsafe(export_name = "_Z12luai_num2strPcd")]
unsafe extern "C" fn print_number(buffer: *mut c_char, number: f64) -> *mut c_char {
    // SAFETY: Luau's buffer has 48 bytes, and the text at most 21.
    unsafe { write(buffer, &to_text(number)) }
}

/// `char* luai_int2str(char*, int64_t)`
#[cfg_attr(target_vendor = "apple", unsafe(export_name = "_Z12luai_int2strPcx"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(export_name = "_Z12luai_int2strPcl"))]
unsafe extern "C" fn print_integer(buffer: *mut c_char, number: i64) -> *mut c_char {
    // SAFETY: Luau's buffer has room for any 64-bit integer.
    unsafe { write(buffer, itoa::Buffer::new().format(number)) }
}

/// Makes the linker meet these definitions before it looks in Luau's library.
pub fn link_printers() {
    std::hint::black_box((print_number as *const (), print_integer as *const ()));
}
