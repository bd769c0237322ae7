//! Templates for the expiries of hash fields.

pub const FIELD_EXPIRY: &[&str] = &[
    "HEXPIRE $hash $lifetime [ NX | XX | GT | LT ] FIELDS # { $member }",
    "HPEXPIRE $hash $lifetime FIELDS # { $member } [ NX | XX | GT | LT ]",
    "HEXPIREAT $hash $deadline [ NX | XX | GT | LT ] FIELDS # { $member }",
    "HPEXPIREAT $hash $deadline-ms [ NX | XX | GT | LT ] FIELDS # ( { $member } | < $many > )",
    "HTTL $hash FIELDS # { $member }",
    "HPTTL $hash FIELDS # { $member }",
    "HEXPIRETIME $hash FIELDS # { $member }",
    "HPEXPIRETIME $hash FIELDS # ( { $member } | < $many > )",
    "HPERSIST $hash FIELDS # { $member }",
    "HGETDEL $hash FIELDS # { $member }",
    "HGETEX $hash [ EX $lifetime | PX $lifetime | EXAT $deadline | PXAT $deadline-ms | PERSIST ] FIELDS # { $member }",
    "HSETEX $hash [ FNX | FXX ] [ EX $lifetime | PX $lifetime | EXAT $deadline | PXAT $deadline-ms | KEEPTTL ] \
     FIELDS ( 1 | 2 $member $value ) $member $value",
    "HSETEX $hash FIELDS 1 $member $integer PXAT $deadline-ms",
    "COPY $hash $hash REPLACE",
    "RENAME $hash $hash",
];
