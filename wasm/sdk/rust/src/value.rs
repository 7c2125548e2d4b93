use std::fmt;

use crate::{abi, Json};

/// A typed property or annotation: JMS's types, and the further ones of AMQP.
/// Rust's own numbers, booleans, strings and bytes turn into one with `into`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    Null,
    Bool(bool),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    String(String),
    /// Text from a protocol that has no types, such as NATS or STOMP.
    Untyped(String),
    Bytes(Vec<u8>),
    UByte(u8),
    UShort(u16),
    UInt(u32),
    ULong(u64),
    /// Epoch milliseconds.
    Timestamp(i64),
    Uuid([u8; 16]),
    Symbol(String),
    /// In the router's JSON form, such as `[1,{"int":7}]`.
    List(Json),
    /// Such as `{"array":[1,2]}`.
    Array(Json),
    /// Such as `{"map":{"a":1}}`.
    Map(Json),
    /// A type that is newer than this SDK, with its number in the ABI.
    Unknown(u8, Vec<u8>),
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),+) => {$(
        impl From<$from> for Value {
            fn from(content: $from) -> Value {
                Value::$variant(content.into())
            }
        }
    )+};
}

conversions! {
    bool => Bool, i8 => Byte, i16 => Short, i32 => Int, i64 => Long, f32 => Float, f64 => Double,
    u8 => UByte, u16 => UShort, u32 => UInt, u64 => ULong,
    &str => String, &String => String, String => String, &[u8] => Bytes, Vec<u8> => Bytes
}

impl Value {
    /// Reads a string, a symbol or untyped text.
    pub fn as_str(&self) -> Option<&str> {
        use Value::*;
        match self {
            String(text) | Untyped(text) | Symbol(text) => Some(text),
            _ => None,
        }
    }

    /// Reads an integer, a timestamp, or text that spells an integer, which is how
    /// NATS and STOMP carry one.
    pub fn as_i64(&self) -> Option<i64> {
        use Value::*;
        match *self {
            Byte(number) => Some(number.into()),
            Short(number) => Some(number.into()),
            Int(number) => Some(number.into()),
            Long(number) | Timestamp(number) => Some(number),
            UByte(number) => Some(number.into()),
            UShort(number) => Some(number.into()),
            UInt(number) => Some(number.into()),
            ULong(number) => number.try_into().ok(),
            String(ref text) | Untyped(ref text) => text.parse().ok(),
            _ => None,
        }
    }

    /// Reads any number, or text that spells one.
    pub fn as_f64(&self) -> Option<f64> {
        use Value::*;
        match *self {
            Float(number) => Some(number.into()),
            Double(number) => Some(number),
            ULong(number) => Some(number as f64),
            String(ref text) | Untyped(ref text) => text.parse().ok(),
            _ => self.as_i64().map(|whole| whole as f64),
        }
    }

    /// Reads a boolean, or text that spells one.
    pub fn as_bool(&self) -> Option<bool> {
        use Value::*;
        match self {
            Bool(truth) => Some(*truth),
            String(text) | Untyped(text) => match text.as_str() {
                "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
                "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
                _ => None,
            },
            _ => None,
        }
    }

    pub(crate) fn decode(encoded: &[u8]) -> Option<Value> {
        use Value::*;
        let (&kind, content) = encoded.split_first()?;
        let bits = content.try_into().map_or(0, u64::from_le_bytes);
        Some(match kind {
            0 => Null,
            1 => Bool(bits != 0),
            2 => Byte(bits as i8),
            3 => Short(bits as i16),
            4 => Int(bits as i32),
            5 => Long(bits as i64),
            6 => Float(f64::from_bits(bits) as f32),
            7 => Double(f64::from_bits(bits)),
            8 => String(abi::text(content)),
            9 => Untyped(abi::text(content)),
            10 => Bytes(content.into()),
            11 => UByte(bits as u8),
            12 => UShort(bits as u16),
            13 => UInt(bits as u32),
            14 => ULong(bits),
            15 => Timestamp(bits as i64),
            16 => Uuid(content.try_into().ok()?),
            17 => Symbol(abi::text(content)),
            18 => List(Json(abi::text(content))),
            19 => Array(Json(abi::text(content))),
            20 => Map(Json(abi::text(content))),
            _ => Unknown(kind, content.into()),
        })
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        use Value::*;
        let whole = |number: i64| number.to_le_bytes();
        let mut write = |kind: u8, content: &[u8]| {
            out.push(kind);
            out.extend_from_slice(content);
        };
        match *self {
            Null => write(0, &[]),
            Bool(truth) => write(1, &whole(truth.into())),
            Byte(number) => write(2, &whole(number.into())),
            Short(number) => write(3, &whole(number.into())),
            Int(number) => write(4, &whole(number.into())),
            Long(number) => write(5, &whole(number)),
            Float(number) => write(6, &f64::from(number).to_le_bytes()),
            Double(number) => write(7, &number.to_le_bytes()),
            String(ref text) => write(8, text.as_bytes()),
            Untyped(ref text) => write(9, text.as_bytes()),
            Bytes(ref bytes) => write(10, bytes),
            UByte(number) => write(11, &whole(number.into())),
            UShort(number) => write(12, &whole(number.into())),
            UInt(number) => write(13, &whole(number.into())),
            ULong(number) => write(14, &number.to_le_bytes()),
            Timestamp(milliseconds) => write(15, &whole(milliseconds)),
            Uuid(ref bytes) => write(16, bytes),
            Symbol(ref text) => write(17, text.as_bytes()),
            List(ref json) => write(18, json.0.as_bytes()),
            Array(ref json) => write(19, json.0.as_bytes()),
            Map(ref json) => write(20, json.0.as_bytes()),
            Unknown(kind, ref bytes) => write(kind, bytes),
        }
    }
}

/// Spells a value. Null is empty, and bytes and UUIDs are in hex.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        use Value::*;
        let mut hex = |bytes: &[u8]| bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"));
        match self {
            Bytes(bytes) | Unknown(_, bytes) => hex(bytes),
            Uuid(bytes) => hex(bytes),
            Bool(truth) => truth.fmt(out),
            Float(number) => number.fmt(out),
            Double(number) => number.fmt(out),
            ULong(number) => number.fmt(out),
            String(text) | Untyped(text) | Symbol(text) => text.fmt(out),
            List(json) | Array(json) | Map(json) => json.fmt(out),
            _ => self.as_i64().map_or(Ok(()), |number| number.fmt(out)),
        }
    }
}
