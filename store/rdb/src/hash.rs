//! Hashes, in each of their encodings.
//!
//! Redis 8.10 may store the names of a hash's fields as a *template*. A dump file defines each template once
//! and refers to it by a number; a `DUMP` payload has it inline.

use std::io::BufRead;

use herdless_collections::Hash;

use crate::code::*;
use crate::error::{Error, Result, ensure};
use crate::input::Input;
use crate::packed::{Element, Layout, Listpack};
use crate::value::Buffers;
use crate::zipmap;

pub type Template = Vec<Vec<u8>>;

const BAD_EXPIRY: &str = "a field's expiry is out of range";
const BAD_TEMPLATE: &str = "a hash does not match its template";

fn add_field(hash: &mut Hash, field: &[u8], value: &[u8], expiry: Option<i64>) -> Result {
    let is_new = match expiry {
        // Valkey allows later ones than Redis, which must be able to load what is written here.
        Some(expiry @ 0..) => hash.insert_until(field, value, expiry.min(Hash::MAX_EXPIRY)),
        Some(_) => return Err(Error::Corrupt(BAD_EXPIRY)),
        None => hash.insert(field, value),
    };
    ensure(is_new, "a hash repeats a field")
}

/// The rest of `values`, under the names of `template`.
fn fill(template: &Template, mut values: Listpack<'_>) -> Result<Hash> {
    let mut hash = Hash::default();
    for field in template {
        add_field(&mut hash, field, values.element()?.text(&mut itoa::Buffer::new()), None)?;
    }
    ensure(values.is_at_end(), BAD_TEMPLATE).map(|()| hash)
}

impl<R: BufRead> Input<R> {
    pub(crate) fn hash(&mut self, kind: u8, [first, second]: &mut Buffers) -> Result<Hash> {
        let mut hash = Hash::default();
        let has_earliest = matches!(kind, REDIS_HASH_EXPIRING | REDIS_HASH_LISTPACK_EXPIRING);
        let earliest = if has_earliest { self.time()? } else { 0 };
        match kind {
            HASH_ZIPMAP => {
                self.string(first)?;
                zipmap::pairs(first, |[field, value]| add_field(&mut hash, field, value, None))?
            }
            HASH_ZIPLIST | HASH_LISTPACK => {
                self.packed(kind, first, |[field, value]| add_field(&mut hash, field, value, None))?
            }
            REDIS_HASH_LISTPACK_EXPIRING => self.packed(kind, first, |[field, value, expiry]| {
                let expiry = str::from_utf8(expiry).ok().and_then(|text| text.parse().ok()).unwrap_or(-1);
                add_field(&mut hash, field, value, Some(expiry).filter(|expiry| *expiry != 0))
            })?,
            _ => self.repeat(|input| {
                // One more than the time since the earliest expiry, or 0 for none.
                let later = if kind == REDIS_HASH_EXPIRING { input.length()?.checked_sub(1) } else { None };
                input.string(first)?;
                input.string(second)?;
                let expiry = match kind {
                    VALKEY_HASH_EXPIRING => Some(input.time()?).filter(|expiry| *expiry != -1),
                    _ => later.map(|later| earliest.checked_add_unsigned(later).unwrap_or(-1)),
                };
                add_field(&mut hash, first, second, expiry)
            })?,
        }
        Ok(hash)
    }

    pub(crate) fn define_template(&mut self) -> Result {
        let (id, template) = (self.length()?, self.names()?);
        ensure(self.templates.insert(id, template.into()).is_none(), "two hash templates have one number")
    }

    fn names(&mut self) -> Result<Template> {
        let mut names = Template::new();
        self.repeat(|input| input.owned_string().map(|name| names.push(name)))?;
        Ok(names)
    }

    fn inline_template(&mut self, buffer: &mut Vec<u8>) -> Result<Template> {
        const PACKED: u64 = 0;
        const PLAIN: u64 = 1;
        match self.length()? {
            PACKED => {
                let mut names = Template::new();
                self.string(buffer)?;
                Layout::Listpack.rows(buffer, |[name]| {
                    names.push(name.to_vec());
                    Ok(())
                })?;
                Ok(names)
            }
            PLAIN => self.names(),
            _ => Err(Error::Corrupt("a hash template has an unknown form")),
        }
    }

    pub(crate) fn templated_hash(&mut self, kind: u8, buffer: &mut Vec<u8>) -> Result<Hash> {
        const UNKNOWN: Error = Error::Corrupt("a hash refers to an unknown template");
        let template = match kind {
            REDIS_HASH_TEMPLATE_LISTPACK_REFERENCE => None,
            REDIS_HASH_TEMPLATE_REFERENCE => {
                let id = self.length()?;
                Some(self.templates.get(&id).ok_or(UNKNOWN)?.clone())
            }
            _ => Some(self.inline_template(buffer)?.into()),
        };
        if let (REDIS_HASH_TEMPLATE | REDIS_HASH_TEMPLATE_REFERENCE, Some(template)) = (kind, &template) {
            let mut hash = Hash::default();
            for field in template.iter() {
                self.string(buffer)?;
                add_field(&mut hash, field, buffer, None)?;
            }
            return Ok(hash);
        }
        // The values are packed, after the template's number.
        self.string(buffer)?;
        let mut values = Listpack::open(buffer)?;
        let Element::Integer(id) = values.element()? else { return Err(Error::Corrupt(BAD_TEMPLATE)) };
        fill(template.as_ref().or(self.templates.get(&(id as u64))).ok_or(UNKNOWN)?, values)
    }
}
