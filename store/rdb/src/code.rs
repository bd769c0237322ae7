//! The numbers of the format.

pub const WRITTEN_VERSION: u16 = 11;
/// The first version with hashes whose fields expire.
pub const FIELD_EXPIRY_VERSION: u16 = 12;
pub const REDIS_VERSIONS: std::ops::RangeInclusive<u16> = 1..=15;
/// The first version that ends in a checksum.
pub const CHECKSUM_VERSION: u16 = 5;
pub const VALKEY_VERSION: u16 = 80;

/// Past version 11, Redis and Valkey give the same numbers different meanings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Redis,
    Valkey,
}

// Types of value.
pub const STRING: u8 = 0;
pub const LIST: u8 = 1;
pub const SET: u8 = 2;
pub const ZSET_TEXT: u8 = 3;
pub const HASH: u8 = 4;
pub const ZSET: u8 = 5;
pub const MODULE: u8 = 7;
pub const HASH_ZIPMAP: u8 = 9;
pub const LIST_ZIPLIST: u8 = 10;
pub const SET_INTSET: u8 = 11;
pub const ZSET_ZIPLIST: u8 = 12;
pub const HASH_ZIPLIST: u8 = 13;
pub const LIST_OF_ZIPLISTS: u8 = 14;
pub const STREAM_1: u8 = 15;
pub const HASH_LISTPACK: u8 = 16;
pub const ZSET_LISTPACK: u8 = 17;
pub const LIST_OF_LISTPACKS: u8 = 18;
pub const STREAM_2: u8 = 19;
pub const SET_LISTPACK: u8 = 20;
pub const STREAM_3: u8 = 21;
pub const VALKEY_HASH_EXPIRING: u8 = 22;
pub const REDIS_HASH_EXPIRING: u8 = 24;
pub const REDIS_HASH_LISTPACK_EXPIRING: u8 = 25;
pub const REDIS_STREAM_4: u8 = 26;
pub const REDIS_STREAM_5: u8 = 27;
pub const REDIS_ARRAY: u8 = 28;
pub const REDIS_HASH_TEMPLATE_LISTPACK: u8 = 29;
pub const REDIS_HASH_TEMPLATE_LISTPACK_REFERENCE: u8 = 30;
pub const REDIS_HASH_TEMPLATE: u8 = 31;
pub const REDIS_HASH_TEMPLATE_REFERENCE: u8 = 32;

// What else may stand where a type is expected.
pub const REDIS_TEMPLATE_DEFINITION: u8 = 242;
pub const REDIS_KEY_METADATA: u8 = 243;
pub const VALKEY_SLOT_IMPORT: u8 = 243;
pub const SLOT_INFO: u8 = 244;
pub const FUNCTION: u8 = 245;
pub const MODULE_AUX: u8 = 247;
pub const IDLE: u8 = 248;
pub const FREQUENCY: u8 = 249;
pub const AUX: u8 = 250;
pub const RESIZE_DB: u8 = 251;
pub const EXPIRY_MS: u8 = 252;
pub const EXPIRY_SECONDS: u8 = 253;
pub const SELECT_DB: u8 = 254;
pub const END: u8 = 255;

// The first byte of a length or a string, from 0x80 on.
pub const LENGTH_32: u8 = 0x80;
pub const LENGTH_64: u8 = 0x81;
pub const INTEGER_8: u8 = 0xc0;
pub const INTEGER_16: u8 = 0xc1;
pub const INTEGER_32: u8 = 0xc2;
pub const COMPRESSED: u8 = 0xc3;
