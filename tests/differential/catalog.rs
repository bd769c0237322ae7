//! What is generated, as templates for `grammar`, and what is not, with the reason.

use crate::field_expiry::FIELD_EXPIRY;
use crate::streams;

/// The families that read and write keys.
pub const DATA: &[&[&str]] = &[
    STRINGS,
    KEYS,
    BITS,
    HASHES,
    SETS,
    SORTED_SETS,
    SORTED_SET_RANGES,
    LISTS,
    FIELD_EXPIRY,
    streams::ENTRIES,
    streams::GROUPS,
];
pub const OTHERS: &[&[&str]] = &[TRANSACTIONS, SCRIPTS, SERVER, MESSAGES, TRACKING];

pub const SMALL_START: &[&str] = &[
    "MSET string1 $value string2 $value number1 $integer",
    "HSET ( hash1 | hash2 ) { $member $value } { $member $integer }",
    "SADD ( set1 | set2 ) { $member } { $member }",
    "SADD ( set1 | set2 ) { $integer }",
    "ZADD ( zset1 | zset2 ) { $score $member } { $score $member }",
    "ZADD ( lex1 | lex2 ) { 0 $member } { 0 $member }",
    "RPUSH ( list1 | list2 ) { $member } { $member }",
];

pub const LARGE_START: &[&str] = &[
    "MSET string1 $padded string2 $value number1 $integer",
    "HSET hash1 < $many $integer >",
    "SADD set1 < $many >",
    "SADD set2 < $many-integers >",
    "ZADD zset1 < $score $many >",
    "ZADD zset2 < $index $many >",
    "ZADD lex1 < 0 $many >",
    "RPUSH list1 < $padded $member >",
];

pub const STRINGS: &[&str] = &[
    "GET $string",
    "SET $string $value",
    "SET $string $member [ NX | XX | IFEQ $member | IFNE $member ] [ GET ] \
     [ EX $lifetime | PX $lifetime | EXAT $deadline | PXAT $deadline-ms | KEEPTTL ]",
    "SETNX $string $value",
    "SETEX $string $lifetime $value",
    "PSETEX $string $lifetime $value",
    "GETSET $string $value",
    "GETDEL $string",
    "GETEX $string [ EX $lifetime | PX $lifetime | EXAT $deadline | PXAT $deadline-ms | PERSIST ]",
    "MGET { $key }",
    "MSET { $string $value }",
    "MSETNX { $string $value }",
    "MSETEX ( 1 | 2 $string $value ) $string $value [ NX | XX ] \
     [ EX $lifetime | PX $lifetime | EXAT $deadline | PXAT $deadline-ms | KEEPTTL ]",
    "DELEX $string [ IFEQ $member | IFNE $member ]",
    "APPEND $string $value",
    "STRLEN $string",
    "GETRANGE $string $index $index",
    "SUBSTR $string $index $index",
    "SETRANGE $string $index $member",
    "INCR $number",
    "DECR $number",
    "INCRBY $number $integer",
    "DECRBY $number $integer",
    "INCRBYFLOAT $number $float",
    "DIGEST $string",
    "SET $string $member ( IFDEQ | IFDNE ) $digest",
    "DELEX $string ( IFDEQ | IFDNE ) $digest",
];

pub const KEYS: &[&str] = &[
    "DEL { $key }",
    "UNLINK { $key }",
    "EXISTS { $key }",
    "TOUCH { $key }",
    "TYPE $key",
    "RENAME $key $key",
    "RENAMENX $key $key",
    "COPY $key $key [ DB $database ] [ REPLACE ]",
    "MOVE $key $database",
    "KEYS $pattern",
    "SCAN 0 [ MATCH $pattern ] [ COUNT $count ] [ TYPE ( string | hash | set | ZSET | list | other ) ]",
    "RANDOMKEY",
    "EXPIRE $key $lifetime [ NX | XX ] [ GT | LT ]",
    "PEXPIRE $key $lifetime [ NX | XX | GT | LT ]",
    "EXPIREAT $key $deadline [ NX | XX | GT | LT ]",
    "PEXPIREAT $key $deadline-ms [ NX | XX ] [ GT | LT ]",
    "TTL $key",
    "PTTL $key",
    "EXPIRETIME $key",
    "PEXPIRETIME $key",
    "PERSIST $key",
    "DBSIZE",
    "SELECT $database",
];

pub const BITS: &[&str] = &[
    "SETBIT $string $offset ( 0 | 1 )",
    "GETBIT $string $offset",
    "BITCOUNT $string [ $index $index [ BYTE | BIT ] | $offset $far BIT ]",
    "BITPOS $string ( 0 | 1 ) [ $index [ $index [ BYTE | BIT ] ] | $offset $far BIT ]",
    "BITOP ( AND | OR | XOR | DIFF | DIFF1 | ANDOR | ONE ) $string { $string }",
    "BITOP NOT $string $string",
    "BITFIELD $string { [ OVERFLOW ( WRAP | SAT | FAIL ) ] \
     ( GET $field-type $field-offset | ( SET | INCRBY ) $field-type $field-offset ( $integer | $edge ) ) }",
    "BITFIELD_RO $string { GET $field-type $field-offset } [ SET u8 0 1 ]",
    "BITFIELD $string SET i64 0 -1",
];

pub const HASHES: &[&str] = &[
    "HSET $hash { $member $value }",
    "HMSET $hash { $member $value }",
    "HSETNX $hash $member $value",
    "HGET $hash $member",
    "HMGET $hash { $member }",
    "HDEL $hash { $member }",
    "HLEN $hash",
    "HSTRLEN $hash $member",
    "HEXISTS $hash $member",
    "HKEYS $hash",
    "HVALS $hash",
    "HGETALL $hash",
    "HINCRBY $hash $member $integer",
    "HINCRBYFLOAT $hash $member $float",
    "HRANDFIELD $hash [ $index [ WITHVALUES ] ]",
    "HSCAN $hash 0 [ MATCH $pattern ] [ COUNT $count ] [ NOVALUES ]",
];

pub const SETS: &[&str] = &[
    "SADD $set { $member | $integer }",
    "SREM $set { $member }",
    "SCARD $set",
    "SISMEMBER $set $member",
    "SMISMEMBER $set { $member }",
    "SMEMBERS $set",
    "SMOVE $set $set $member",
    "SPOP $set [ $count ]",
    "SRANDMEMBER $set [ $index ]",
    "SINTER { $set }",
    "SUNION { $set }",
    "SDIFF { $set }",
    "SINTERSTORE $set { $set }",
    "SUNIONSTORE $set { $set }",
    "SDIFFSTORE $set { $set }",
    "SINTERCARD # { $set } [ LIMIT $count ]",
    "SSCAN $set 0 [ MATCH $pattern ] [ COUNT $count ]",
];

pub const SORTED_SETS: &[&str] = &[
    "ZADD $zset { $score $member }",
    "ZADD $zset [ NX | XX ] [ GT | LT ] [ CH ] [ INCR ] $score $member [ $score $member ]",
    "ZINCRBY $zset $score $member",
    "ZREM $zset { $member }",
    "ZCARD $zset",
    "ZSCORE $zset $member",
    "ZMSCORE $zset { $member }",
    "ZRANK $zset $member [ WITHSCORE ]",
    "ZREVRANK $zset $member [ WITHSCORE ]",
    "ZRANDMEMBER $zset [ $index [ WITHSCORES ] ]",
    "ZSCAN $zset 0 [ MATCH $pattern ] [ COUNT $count ]",
    "ZPOPMIN $zset [ $count ]",
    "ZPOPMAX $zset [ $count ]",
    "ZMPOP # { $zset } ( MIN | MAX ) [ COUNT $count ]",
    "BZPOPMIN { $zset } $timeout",
    "BZPOPMAX { $zset } $timeout",
    "BZMPOP $timeout # { $zset } ( MIN | MAX ) [ COUNT $count ]",
    "ZUNION # { $zset | $set } [ AGGREGATE ( SUM | MIN | MAX | COUNT ) ] [ WITHSCORES ]",
    "ZUNION 2 $zset $zset WEIGHTS $score $score [ AGGREGATE ( SUM | MIN | MAX | COUNT ) ] WITHSCORES",
    "ZINTER # { $zset | $set } [ AGGREGATE ( SUM | MIN | MAX | COUNT ) ] [ WITHSCORES ]",
    "ZINTER 2 $zset $zset WEIGHTS $score $score [ AGGREGATE ( SUM | MIN | MAX | COUNT ) ] WITHSCORES",
    "ZDIFF # { $zset | $set } [ WITHSCORES ]",
    "ZUNIONSTORE $zset 2 $zset ( $zset | $set ) [ WEIGHTS $score $score ] [ AGGREGATE ( MIN | MAX ) ]",
    "ZINTERSTORE $zset 2 $zset ( $zset | $set ) [ WEIGHTS $score $score ] [ AGGREGATE ( MIN | MAX ) ]",
    "ZDIFFSTORE $zset # { $zset | $set }",
    "ZINTERCARD # { $zset | $set } [ LIMIT $count ]",
];

pub const SORTED_SET_RANGES: &[&str] = &[
    "ZRANGE $zset $index $index [ REV ] [ WITHSCORES ] [ LIMIT $index $index ]",
    "ZRANGE $zset $score-bound $score-bound BYSCORE [ REV ] [ LIMIT $index $index ] [ WITHSCORES ]",
    "ZRANGE $lex $lex-bound $lex-bound BYLEX [ REV ] [ LIMIT $index $index ]",
    "ZRANGESTORE $zset $zset ( $index $index | $score-bound $score-bound BYSCORE [ LIMIT $count $index ] ) [ REV ]",
    "ZRANGESTORE $lex $lex $lex-bound $lex-bound BYLEX [ REV ] [ LIMIT $count $index ]",
    "ZREVRANGE $zset $index $index [ WITHSCORES ]",
    "ZRANGEBYSCORE $zset $score-bound $score-bound [ WITHSCORES ] [ LIMIT $index $index ]",
    "ZREVRANGEBYSCORE $zset $score-bound $score-bound [ WITHSCORES ] [ LIMIT $index $index ]",
    "ZRANGEBYLEX $lex $lex-bound $lex-bound [ LIMIT $index $index ]",
    "ZREVRANGEBYLEX $lex $lex-bound $lex-bound [ LIMIT $index $index ]",
    "ZCOUNT $zset $score-bound $score-bound",
    "ZLEXCOUNT $lex $lex-bound $lex-bound",
    "ZREMRANGEBYRANK $zset $index $index",
    "ZREMRANGEBYSCORE $zset $score-bound $score-bound",
    "ZREMRANGEBYLEX $lex $lex-bound $lex-bound",
];

pub const LISTS: &[&str] = &[
    "LPUSH $list { $member }",
    "RPUSH $list { $value }",
    "LPUSHX $list { $member }",
    "RPUSHX $list { $member }",
    "LPOP $list [ $count ]",
    "RPOP $list [ $count ]",
    "LLEN $list",
    "LINDEX $list $index",
    "LRANGE $list $index $index",
    "LSET $list $index $value",
    "LINSERT $list ( BEFORE | AFTER ) $member $value",
    "LREM $list $index $member",
    "LTRIM $list ( $count -2 | $index $index )",
    "LPOS $list $member [ RANK $index ] [ COUNT $count ] [ MAXLEN $count ]",
    "LMOVE $list $list ( LEFT | RIGHT ) ( LEFT | RIGHT )",
    "RPOPLPUSH $list $list",
    "LMPOP # { $list } ( LEFT | RIGHT ) [ COUNT $count ]",
    "BLPOP { $list } $timeout",
    "BRPOP { $list } $timeout",
    "BLMOVE $list $list ( LEFT | RIGHT ) ( LEFT | RIGHT ) $timeout",
    "BRPOPLPUSH $list $list $timeout",
    "BLMPOP $timeout # { $list } ( LEFT | RIGHT ) [ COUNT $count ]",
];

pub const TRANSACTIONS: &[&str] =
    &["MULTI", "MULTI", "EXEC", "EXEC", "EXEC", "DISCARD", "WATCH { $key }", "UNWATCH"];

/// Runs the command in its arguments. `compare` and `repeatable` look through it.
pub const RELAY: &str = "return redis.pcall(unpack(ARGV))";

pub const SCRIPTS: &[&str] = &[
    "EVAL 'return redis.pcall(unpack(ARGV))' 0 $command",
    "EVAL 'return redis.pcall(unpack(ARGV))' 0 $command",
    "EVAL 'return redis.pcall(unpack(ARGV))' 0 $command",
    "EVAL_RO 'return redis.pcall(unpack(ARGV))' 0 $command",
    "EVAL 'return {KEYS, ARGV}' # [ { $key } ] [ { $value } ]",
    "EVAL 'return redis.call(\"INCRBY\", KEYS[1], ARGV[1])' 1 $number $integer",
    "EVAL 'return redis.call(\"SET\", KEYS[1], tonumber(ARGV[1]), \"GET\")' 1 $string ( $float | $integer )",
    "EVAL 'redis.setresp(3) return redis.call(\"ZMSCORE\", KEYS[1], ARGV[1])' 1 $zset $member",
    "EVAL 'return {tonumber(ARGV[1]), tostring(tonumber(ARGV[1]))}' 0 ( $float | $integer )",
    "EVAL 'return {redis.sha1hex(ARGV[1]), cjson.encode(ARGV), cmsgpack.pack(ARGV, #ARGV)}' 0 { $value }",
    "EVAL 'return bit.tohex(bit.bxor(ARGV[1] + 0, bit.lshift(1, 31)))' 0 $far",
    "EVAL ( 'return redis.error_reply(ARGV[1])' | 'return redis.status_reply(ARGV[1])' ) 0 $channel",
    "EVAL ( 'return true' | 'return false' | 'return {1, nil, 2}' | 'return 3.99' | 'return {double=1.5}' \
     | 'return {map={a=1}}' | 'return {set={a=true}}' | 'return {err=\"MY bad\"}' | 'return' ) 0",
    "SCRIPT LOAD 'return 1'",
    "SCRIPT EXISTS { e0e1f9fabfc9d4800c877a703b823ac0578ff8db | $member }",
    "SCRIPT FLUSH [ SYNC | ASYNC ]",
    "SCRIPT KILL",
    "EVALSHA ( e0e1f9fabfc9d4800c877a703b823ac0578ff8db | E0E1F9FABFC9D4800C877A703B823AC0578FF8DB ) 0",
    "EVALSHA_RO e0e1f9fabfc9d4800c877a703b823ac0578ff8db # [ $key ]",
];

pub const SERVER: &[&str] = &[
    "PING [ $member ]",
    "ECHO $value",
    "HELLO [ ( 2 | 3 | 4 ) [ SETNAME $channel ] ]",
    "RESET",
    "FLUSHDB [ SYNC | ASYNC ]",
    "FLUSHALL [ SYNC | ASYNC ]",
    "CLIENT SETNAME ( $channel | $junk )",
    "CLIENT GETNAME",
    "CLIENT SETINFO ( LIB-NAME | LIB-VER ) ( $channel | $junk )",
    "CLIENT ID",
    "CLIENT NO-EVICT ( ON | OFF )",
    "CLIENT NO-TOUCH ( ON | OFF )",
    "CLIENT UNBLOCK 999999999 [ TIMEOUT | ERROR ]",
    "COMMAND COUNT",
    "COMMAND GETKEYSANDFLAGS $command",
    "AUTH [ default | nobody ] $member",
    "LATENCY HISTORY command",
    "COMMAND GETKEYS $command",
    "CONFIG RESETSTAT",
    "OBJECT ENCODING $key",
    "OBJECT IDLETIME $key",
    "OBJECT FREQ $key",
    "OBJECT REFCOUNT ( hash1 | none1 )",
    "MEMORY USAGE $key [ SAMPLES $count ]",
    "SLOWLOG LEN",
    "SLOWLOG RESET",
    "LATENCY LATEST",
    "LATENCY RESET",
    "TIME",
];

pub const MESSAGES: &[&str] = &[
    "SUBSCRIBE { $channel }",
    "PSUBSCRIBE { $pattern }",
    "UNSUBSCRIBE [ { $channel } ]",
    "UNSUBSCRIBE",
    "PUNSUBSCRIBE [ { $pattern } ]",
    "PUNSUBSCRIBE",
    "PUBLISH $channel $value",
    "PUBLISH $channel $value",
    "PUBSUB CHANNELS [ $pattern ]",
    "PUBSUB NUMSUB [ { $channel } ]",
    "PUBSUB NUMPAT",
    "SSUBSCRIBE { $channel }",
    "SUNSUBSCRIBE [ { $channel } ]",
    "SUNSUBSCRIBE",
    "SPUBLISH $channel $value",
    "PUBSUB SHARDCHANNELS [ $pattern ]",
    "PUBSUB SHARDNUMSUB [ { $channel } ]",
    "PING [ $member ]",
];

pub const TRACKING: &[&str] = &[
    "CLIENT TRACKING ON [ NOLOOP ]",
    "CLIENT TRACKING ON [ BCAST [ PREFIX ( s | set | hash ) ] | OPTIN | OPTOUT ] [ NOLOOP ]",
    "CLIENT TRACKING OFF",
    "CLIENT CACHING ( YES | NO )",
    "CLIENT GETREDIR",
    "CLIENT TRACKINGINFO",
    "MGET { $key }",
    "HLEN $hash",
    "SCARD $set",
    "DEL $key",
    "EXPIRE $key $lifetime",
];

/// Redis commands that herdless has and that no template generates. A container stands for its subcommands.
pub const NOT_GENERATED: &[(&str, &str)] = &[
    (
        "quit shutdown monitor client|kill client|reply client|pause client|unpause",
        "ends or silences a connection",
    ),
    ("info role client|info client|list slowlog|get lastsave", "describes the server's own process"),
    ("command|info command|list command|docs", "lists each server's own commands; `table` compares them"),
    ("config|get config|set config|rewrite", "each server has its own settings"),
    ("acl", "changes who may run the other commands"),
    ("save bgsave dump restore", "gives or takes each server's own bytes of the RDB format"),
    ("cluster asking readonly readwrite", "needs a cluster"),
];
