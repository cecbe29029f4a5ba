//! What an unquoted YAML scalar means to kubectl, which follows YAML 1.1.

use serde_json::{Number, Value};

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
    if digits.starts_with('+') {
        return None;
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if plain.starts_with('-') { -size } else { size })
}
