//! From source to bytecode.

use std::ffi::c_char;
use std::{ptr, thread};

use herdless_protocol::split_words;
use mlua_sys as ffi;
use sha1::{Digest as _, Sha1};

use crate::dialect::{self, Origin};

/// The compiler's memory is outside the sandbox's count, and tens of times the source.
const MAX_SOURCE_BYTES: usize = 4 << 20;
/// The compiler recurses over syntax trees, whose depth only the length of the source bounds.
const STACK_PER_SOURCE_BYTE: usize = 512;
/// A longer source is compiled on a stack of its own.
const SHORT_SOURCE_BYTES: usize = 8 << 10;

/// A SHA-1 in lower-case hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 40]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        let hash = Sha1::digest(bytes);
        Digest(std::array::from_fn(|at| {
            b"0123456789abcdef"[usize::from(hash[at / 2] >> (4 - at % 2 * 4) & 15)]
        }))
    }

    /// Takes any 40 bytes, in either case.
    pub fn parse(text: &[u8]) -> Option<Digest> {
        let mut digest = Digest(text.try_into().ok()?);
        digest.0.make_ascii_lowercase();
        Some(digest)
    }
}

/// The flags of a first line such as `#!lua flags=no-writes`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shebang {
    pub no_writes: bool,
    pub allow_oom: bool,
    pub no_cluster: bool,
    pub allow_cross_slot_keys: bool,
}

impl Shebang {
    fn parse(line: &[u8]) -> Result<Shebang, Vec<u8>> {
        let error = |problem: &str, word: &[u8]| [b"ERR ", problem.as_bytes(), b": ", word].concat();
        let words = split_words(line).unwrap_or_default();
        let (engine, options) = words.split_first().ok_or(b"ERR Invalid engine in script shebang")?;
        if engine != b"#!lua" {
            return Err(error("Unexpected engine in script shebang", engine));
        }
        let mut shebang = Shebang::default();
        for option in options {
            let flags =
                option.strip_prefix(b"flags=").ok_or_else(|| error("Unknown lua shebang option", option))?;
            for flag in flags.split(|byte| *byte == b',').filter(|_| !flags.is_empty()) {
                match flag {
                    b"no-writes" => shebang.no_writes = true,
                    b"allow-oom" => shebang.allow_oom = true,
                    b"no-cluster" => shebang.no_cluster = true,
                    b"allow-cross-slot-keys" => shebang.allow_cross_slot_keys = true,
                    // Only a replica's data can be stale.
                    b"allow-stale" => {}
                    _ => return Err(error("Unexpected flag in script shebang", flag)),
                }
            }
        }
        Ok(shebang)
    }
}

/// A compiled script, which any thread can run.
pub struct Script {
    pub digest: Digest,
    pub shebang: Option<Shebang>,
    pub source: Box<[u8]>,
    pub(crate) bytecode: Bytecode,
}

impl Script {
    /// The error is the text of a reply.
    pub fn compile(source: &[u8]) -> Result<Script, Vec<u8>> {
        let (mut shebang, mut body) = (None, source);
        if source.starts_with(b"#!") {
            // The line's end stays, so that lines keep their numbers.
            let end = source.iter().position(|byte| *byte == b'\n').ok_or(b"ERR Invalid script shebang")?;
            (shebang, body) = (Some(Shebang::parse(&source[..end])?), &source[end..]);
        }
        let bytecode = Bytecode::compile(body, Origin::Script);
        if let Some(problem) = bytecode.error() {
            return Err([b"ERR Error compiling script (new function): user_script", problem].concat());
        }
        Ok(Script { digest: Digest::of(source), shebang, source: source.into(), bytecode })
    }

    pub fn memory(&self) -> usize {
        size_of::<Script>() + self.source.len() + self.bytecode.0.len()
    }
}

/// What the compiler has made, which is all that Luau can load safely: code, or a zero and an error.
pub(crate) struct Bytecode(Box<[u8]>);

impl Bytecode {
    /// Never takes the source for bytecode.
    pub fn compile(source: &[u8], origin: Origin) -> Bytecode {
        if source.len() > MAX_SOURCE_BYTES {
            return Bytecode::failed(&format!("the source is over {} MB", MAX_SOURCE_BYTES >> 20));
        }
        // An error is to be about what the user wrote.
        let translated = dialect::translate(source, origin).map(|source| Bytecode::of_luau(&source));
        translated.filter(|bytecode| bytecode.error().is_none()).unwrap_or_else(|| Bytecode::of_luau(source))
    }

    fn of_luau(source: &[u8]) -> Bytecode {
        if source.len() <= SHORT_SOURCE_BYTES {
            return Bytecode(run_compiler(source).into());
        }
        let output = thread::scope(|scope| {
            // Each of the parser's 1000 levels can hold a chain of 1000 operators, and no more.
            let stack_bytes = source.len().min(1 << 20) * STACK_PER_SOURCE_BYTE + (4 << 20);
            let thread = thread::Builder::new().stack_size(stack_bytes);
            thread.spawn_scoped(scope, || run_compiler(source)).ok()?.join().ok()
        });
        output.map_or_else(|| Bytecode::failed("no memory to compile it"), |output| Bytecode(output.into()))
    }

    fn failed(problem: &str) -> Bytecode {
        Bytecode(format!("\0: {problem}").into_bytes().into())
    }

    /// It is to follow the chunk's name.
    fn error(&self) -> Option<&[u8]> {
        self.0.strip_prefix(&[0])
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

fn run_compiler(source: &[u8]) -> Vec<u8> {
    // The compiler would put Luau's own functions in place of calls through these names.
    let names = [c"pcall", c"xpcall", c"bit32", c"buffer", c"integer", c"rawlen", c"typeof", c"vector"];
    let names: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).chain([ptr::null()]).collect();
    let mut options = ffi::lua_CompileOptions::default();
    options.mutableGlobals = names.as_ptr();
    let builtins = [c"math.log".as_ptr(), ptr::null()];
    options.disabledBuiltins = builtins.as_ptr();
    // SAFETY: the lists of names end with null, and outlive the call.
    unsafe { ffi::luau_compile(source, options) }
}
