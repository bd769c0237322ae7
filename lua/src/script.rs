//! From source to bytecode.

use std::ffi::c_char;
use std::{ptr, thread};

use herdless_protocol::split_words;
use mlua_sys as ffi;
use sha1::{Digest as _, Sha1};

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
    pub(crate) bytecode: Box<[u8]>,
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
        let bytecode = compile(body).map_err(|problem| {
            [b"ERR Error compiling script (new function): user_script", &*problem].concat()
        })?;
        Ok(Script { digest: Digest::of(source), shebang, bytecode: bytecode.into() })
    }

    pub fn memory(&self) -> usize {
        size_of::<Script>() + self.bytecode.len()
    }
}

/// Compiles source, and never takes it for bytecode. The error is to follow the chunk's name.
pub(crate) fn compile(source: &[u8]) -> Result<Vec<u8>, Vec<u8>> {
    let output = match source.len() {
        ..=SHORT_SOURCE_BYTES => run_compiler(source),
        length @ ..=MAX_SOURCE_BYTES => thread::scope(|scope| {
            // Each of the parser's 1000 levels can hold a chain of 1000 operators, and no more.
            let thread =
                thread::Builder::new().stack_size(length.min(1 << 20) * STACK_PER_SOURCE_BYTE + (4 << 20));
            thread.spawn_scoped(scope, || run_compiler(source)).ok()?.join().ok()
        })
        .ok_or(b": no memory to compile it")?,
        _ => return Err(format!(": the source is over {} MB", MAX_SOURCE_BYTES >> 20).into()),
    };
    match output.split_first() {
        Some((0, problem)) => Err(problem.to_vec()),
        _ => Ok(output),
    }
}

fn run_compiler(source: &[u8]) -> Vec<u8> {
    // The compiler would put Luau's own functions in place of calls through these names.
    let names = [c"pcall", c"bit32", c"buffer", c"integer", c"rawlen", c"typeof", c"vector"];
    let names: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).chain([ptr::null()]).collect();
    let mut options = ffi::lua_CompileOptions::default();
    options.mutableGlobals = names.as_ptr();
    // SAFETY: the list of names ends with null, and outlives the call.
    unsafe { ffi::luau_compile(source, options) }
}
