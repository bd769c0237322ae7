//! Any bytes go to the decoders of `cjson`, `cmsgpack` and `struct`, to the patterns and to the compiler.
//! Nothing panics, and what was decoded comes back the same when it is encoded and decoded again.
#![no_main]

use std::cell::RefCell;
use std::sync::LazyLock;

use herdless_lua::{Call, Host, LogLevel, Sandbox, Script};
use herdless_protocol::{Output, Protocol};
use libfuzzer_sys::fuzz_target;

const MAX_BYTES: usize = 4 << 20;
const MAX_CHECKS: u32 = 200;
/// What a script below says when a promise is broken. Any other error is the input's.
const BROKEN: &str = "promise broken";

/// Gives them `a`, `b` and `c`, which are all of the input and its two halves.
const PRELUDE: &str = r#"
    local a, b, c = unpack(ARGV)
    local function same(x, y, depth)
        if type(x) ~= 'table' then return x == y or x ~= x end
        if depth == 0 then return true end
        if type(y) ~= 'table' then return false end
        for key, value in pairs(x) do
            if type(key) ~= 'table' and not same(value, y[key], depth - 1) then return false end
        end
        return true
    end
    local function check(holds) if not holds then redis.log(redis.LOG_WARNING, 'promise broken') end end
"#;
const BODIES: [&str; 8] = [
    // The first encoding rounds numbers to 14 digits.
    "local once = cjson.decode(cjson.encode(cjson.decode(a)))
     local encodes, text = pcall(cjson.encode, once)
     check(not encodes or same(once, cjson.decode(text), 100)) return once",
    "cjson.decode_invalid_numbers(false) cjson.decode_array_with_array_mt(true) return cmsgpack.pack(cjson.decode(a))",
    "check(cjson.decode(cjson.encode(a)) == a) cjson.encode_sparse_array(true) return cjson.encode(cmsgpack.unpack(a))",
    "local value = cmsgpack.unpack(a) check(same(value, cmsgpack.unpack(cmsgpack.pack(value)), 15)) return value",
    "return {cmsgpack.unpack_limit(c, b:byte(1) or 1, b:byte(2) or 0)}",
    "local values = {struct.unpack(b, c)} return {struct.pack(b, unpack(values)), struct.size(b)}",
    "pcall(string.format, b, c, a, 1) pcall(string.gsub, c, '.', b) return {c:find(b), c:match(b), c:gsub(b, c)}",
    "return loadstring(a)()",
];

static SCRIPTS: LazyLock<[Script; 8]> = LazyLock::new(|| {
    BODIES.map(|body| Script::compile([PRELUDE, body].concat().as_bytes()).expect("valid Lua"))
});

thread_local! {
    static SANDBOX: RefCell<Sandbox> = RefCell::new(Sandbox::new("7.4.0"));
}

struct Impatient {
    checks: u32,
}

impl Host for Impatient {
    fn call(&mut self, args: &[&[u8]], reply: &mut Output) {
        reply.bulks(args);
    }

    fn permits(&mut self, _: &[&[u8]]) -> Result<bool, &'static str> {
        Ok(true)
    }

    fn log(&mut self, _: LogLevel, message: &[u8]) {
        assert_ne!(message, BROKEN.as_bytes());
    }

    fn random_seed(&mut self) -> u32 {
        1
    }

    fn is_killed(&mut self) -> bool {
        self.checks += 1;
        self.checks > MAX_CHECKS
    }
}

// The first byte chooses the script, and the second where the input is halved.
fuzz_target!(|input: &[u8]| SANDBOX.with_borrow_mut(|sandbox| {
    let [choice, half, whole @ ..] = input else { return };
    let (script, (first, second)) =
        (&SCRIPTS[usize::from(*choice) % SCRIPTS.len()], whole.split_at(whole.len().min((*half).into())));
    let arguments = &[whole, first, second];
    let call = Call { script, keys: &[], arguments, protocol: Protocol::Resp3, max_bytes: MAX_BYTES };
    let _ = sandbox.run(&call, &mut Impatient { checks: 0 });
    if sandbox.memory() > MAX_BYTES {
        *sandbox = Sandbox::new("7.4.0");
    }
}));
