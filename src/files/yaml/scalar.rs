//! Gives an unquoted YAML scalar the type that it has for kubectl, which follows YAML 1.1: `yes` is
//! true, `0644` is 420, and `1_000` is 1000.

use serde_json::{Number, Value};

/// The null, boolean or number that `plain` spells, or else the string itself.
pub fn resolve(plain: String) -> Value {
    match plain.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => {
            Value::Bool(true)
        }
        "false" | "False" | "FALSE" | "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        other => number(other).map_or(Value::String(plain), Value::Number),
    }
}

/// `None` also for a number that is too large for a float, such as the commit hash `12e4567`.
fn number(plain: &str) -> Option<Number> {
    if !plain.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '-' | '+' | '.'))
    {
        return None;
    }
    let plain = plain.replace('_', "");
    integer(&plain).or_else(|| Number::from_f64(plain.parse().ok()?))
}

fn integer(plain: &str) -> Option<Number> {
    let unsigned = plain.strip_prefix(['-', '+']).unwrap_or(plain);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    // `from_str_radix` would accept a second sign, as in `0x+1`.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if plain.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
}
