//! Encodes a value as CBOR.

use ciborium_ll::{Encoder, Header, simple, tag};
use serde::{Serialize, Serializer, ser};

use super::items::{BREAK, Fault, NEWTYPE, NONE, SOME, TICK_TAG, UNIT, VARIANT, descend};
use crate::core::time::clock::Tick;
use crate::recording::format::segment::{Encoded, MAX_VALUE};

pub(crate) fn encode<T: Serialize>(value: &T) -> Result<Encoded, String> {
    let mut writer = Writer::default();
    match value.serialize(&mut writer) {
        Ok(()) => Ok(writer.bytes.into()),
        Err(Fault(message)) => Err(message.into()),
    }
}

type Written<T = ()> = Result<T, Fault>;

#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    depth: u32,
}

impl Writer {
    fn put(&mut self, header: Header, payload: &[u8]) -> Written {
        let mut buffer = [0; 9];
        let mut free = &mut buffer[..];
        let pushed = Encoder::from(&mut free).push(header);
        pushed.expect("a header takes at most nine bytes");
        let used = 9 - free.len();
        self.append(&buffer[..used])?;
        self.append(payload)
    }

    fn append(&mut self, bytes: &[u8]) -> Written {
        if self.bytes.len() + bytes.len() > MAX_VALUE {
            return Err(Fault::new(
                "it takes more than 1 MiB. Split it among entities",
            ));
        }
        self.bytes.extend(bytes);
        Ok(())
    }

    /// Writes `magnitude`, or with `is_negative` the number `-1 - magnitude`.
    fn integer(&mut self, is_negative: bool, magnitude: u128) -> Written {
        let (small, large): (fn(u64) -> Header, _) = match is_negative {
            true => (Header::Negative, tag::BIGNEG),
            false => (Header::Positive, tag::BIGPOS),
        };
        if let Ok(magnitude) = magnitude.try_into() {
            return self.put(small(magnitude), &[]);
        }
        self.put(Header::Tag(large), &[])?;
        self.serialize_bytes(&magnitude.to_be_bytes())
    }

    fn open(&mut self, header: Header) -> Written<Nested<'_>> {
        descend(&mut self.depth)?;
        self.put(header, &[])?;
        Ok(Nested {
            writer: self,
            is_endless: matches!(header, Header::Array(None) | Header::Map(None)),
        })
    }

    fn wrapped<T: Serialize + ?Sized>(&mut self, marker: u8, value: &T) -> Written {
        descend(&mut self.depth)?;
        self.append(&[marker])?;
        value.serialize(&mut *self).map(|()| self.depth -= 1)
    }

    /// Begins a variant that has fields: a map from its name to them.
    fn variant(&mut self, name: &str) -> Written<&mut Self> {
        self.append(&[VARIANT])?;
        self.serialize_str(name).map(|()| self)
    }
}

/// An array or a map that has been begun.
struct Nested<'a> {
    writer: &'a mut Writer,
    /// Whether the length was unknown, so that a `BREAK` must end the items.
    is_endless: bool,
}

impl Nested<'_> {
    fn close(self) -> Written {
        self.writer.depth -= 1;
        match self.is_endless {
            true => self.writer.append(&[BREAK]),
            false => Ok(()),
        }
    }
}

macro_rules! widen {
    ($wide:ident: $($method:ident($narrow:ty)),+) => {
        $(fn $method(self, value: $narrow) -> Written {
            self.$wide(value.into())
        })+
    };
}

impl<'a> Serializer for &'a mut Writer {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Nested<'a>;
    type SerializeTuple = Nested<'a>;
    type SerializeTupleStruct = Nested<'a>;
    type SerializeTupleVariant = Nested<'a>;
    type SerializeMap = Nested<'a>;
    type SerializeStruct = Nested<'a>;
    type SerializeStructVariant = Nested<'a>;

    widen!(serialize_i128: serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64));
    widen!(serialize_u128: serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64));
    widen!(serialize_f64: serialize_f32(f32));

    fn serialize_bool(self, value: bool) -> Written {
        let code = if value { simple::TRUE } else { simple::FALSE };
        self.put(Header::Simple(code), &[])
    }

    fn serialize_i128(self, value: i128) -> Written {
        self.integer(value < 0, value.max(!value) as u128)
    }

    fn serialize_u128(self, value: u128) -> Written {
        self.integer(false, value)
    }

    fn serialize_f64(self, value: f64) -> Written {
        self.put(Header::Float(value), &[])
    }

    fn serialize_char(self, value: char) -> Written {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, text: &str) -> Written {
        self.put(Header::Text(Some(text.len())), text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Written {
        self.put(Header::Bytes(Some(bytes.len())), bytes)
    }

    fn serialize_none(self) -> Written {
        self.append(&[NONE])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        self.wrapped(SOME, value)
    }

    fn serialize_unit(self) -> Written {
        self.append(&[UNIT])
    }

    fn serialize_unit_struct(self, _: &str) -> Written {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Written {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &str, value: &T) -> Written {
        if name != Tick::SERDE_NAME {
            return self.wrapped(NEWTYPE, value);
        }
        self.put(Header::Tag(TICK_TAG), &[])?;
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Written {
        self.variant(variant)?.wrapped(NEWTYPE, value)
    }

    fn serialize_seq(self, length: Option<usize>) -> Written<Nested<'a>> {
        self.open(Header::Array(length))
    }

    fn serialize_tuple(self, length: usize) -> Written<Nested<'a>> {
        self.serialize_seq(Some(length))
    }

    fn serialize_tuple_struct(self, _: &str, length: usize) -> Written<Nested<'a>> {
        self.serialize_tuple(length)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        length: usize,
    ) -> Written<Nested<'a>> {
        self.variant(variant)?.serialize_tuple(length)
    }

    fn serialize_map(self, length: Option<usize>) -> Written<Nested<'a>> {
        self.open(Header::Map(length))
    }

    fn serialize_struct(self, _: &str, length: usize) -> Written<Nested<'a>> {
        self.serialize_map(Some(length))
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        length: usize,
    ) -> Written<Nested<'a>> {
        self.variant(variant)?.serialize_map(Some(length))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! nested {
    ($($kind:ident { $($method:ident($($key:ident)?)),+ })+) => {
        $(impl ser::$kind for Nested<'_> {
            type Ok = ();
            type Error = Fault;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: &str,)? value: &T) -> Written {
                $(self.writer.serialize_str($key)?;)?
                value.serialize(&mut *self.writer)
            })+

            fn end(self) -> Written {
                self.close()
            }
        })+
    };
}

nested! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(key) }
    SerializeStructVariant { serialize_field(key) }
}
