//! Decodes a CBOR value. Decoding fails if the bytes hold a field or an element that the type does not read.

use ciborium_ll::{Decoder, Header, simple, tag};
use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::items::{BREAK, Fault, NEWTYPE, NONE, SOME, TICK_TAG, UNIT, VARIANT, descend};

/// The most memory that the decoded values of one world take, roughly.
const MAX_MEMORY: usize = 256 << 20;

/// The state that is shared while one world's values are decoded.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Reading {
    /// Added to each `Tick`.
    pub tick_shift: i32,
    /// The memory of the values decoded so far, in bytes. An empty string is one byte in a file, but 24 in memory.
    pub memory: usize,
    /// Whether a unit or a newtype was read as a type with more fields.
    pub has_grown: bool,
}

impl Reading {
    pub fn is_full(&self) -> bool {
        self.memory > MAX_MEMORY
    }
}

pub(crate) fn decode<T: DeserializeOwned>(
    bytes: &[u8],
    reading: &mut Reading,
) -> Result<T, String> {
    let before = *reading;
    let found = decode_whole(bytes, reading).or_else(|fault| {
        if reading.is_full() || bytes.first() == Some(&NEWTYPE) {
            return Err(fault);
        }
        // Version 1 wrote a newtype as its inner value, so this may be the first field of a type that has gained more.
        *reading = before;
        decode_whole(&[&[NEWTYPE], bytes].concat(), reading).map_err(|_| fault)
    });
    found.map_err(|Fault(message)| message.into())
}

fn decode_whole<T: DeserializeOwned>(bytes: &[u8], reading: &mut Reading) -> Read<T> {
    let mut reader = Reader {
        rest: bytes,
        depth: 0,
        last_text: "",
        reading,
    };
    let value = reader.counted(|reader| T::deserialize(reader))?;
    match reader.rest {
        [] => Ok(value),
        _ => Err(Fault::new(TOO_MANY)),
    }
}

/// How many integers, floats, strings and other items an encoded value has. A value that round-trips keeps these
/// counts, whereas its bytes may differ with a hash map's order.
pub(crate) fn census(mut bytes: &[u8]) -> [usize; 4] {
    let mut counts = [0; 4];
    while let Ok(header) = Decoder::from(&mut bytes).pull() {
        let (kind, length) = match header {
            Header::Positive(_) | Header::Negative(_) => (0, 0),
            Header::Float(_) => (1, 0),
            Header::Text(length) | Header::Bytes(length) => (2, length.unwrap_or(0)),
            _ => (3, 0),
        };
        counts[kind] += 1;
        bytes = bytes.get(length..).unwrap_or_default();
    }
    counts
}

const TOO_MANY: &str = "it has fewer fields than were stored";

type Read<T> = Result<T, Fault>;

struct Reader<'de, 'r> {
    rest: &'de [u8],
    depth: u32,
    /// The last string read, to name an unknown field in an error message.
    last_text: &'de str,
    reading: &'r mut Reading,
}

fn malformed() -> Fault {
    Fault::new("its bytes are not a value")
}

fn mismatch(kind: &str) -> Fault {
    Fault::new(format_args!("what was stored is no {kind}"))
}

impl<'de, 'r> Reader<'de, 'r> {
    fn pull(&mut self) -> Read<Header> {
        let header = Decoder::from(&mut self.rest).pull();
        header.map_err(|_| malformed())
    }

    /// Takes the next byte if it is this marker.
    fn accept(&mut self, marker: u8) -> bool {
        let rest = self.rest.strip_prefix(&[marker]);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    /// Takes a unit, which version 1 wrote as `None`.
    fn accept_unit(&mut self) -> bool {
        self.accept(UNIT) || self.accept(NONE)
    }

    /// Skips `Some` and newtype markers, so that old files still load after a field gains or loses such a wrapper.
    fn unwrap(&mut self) -> &mut Self {
        while self.accept(SOME) || self.accept(NEWTYPE) {}
        self
    }

    fn payload(&mut self, length: usize) -> Read<&'de [u8]> {
        let payload = self.rest.split_off(..length).ok_or_else(malformed)?;
        self.reading.memory += length;
        Ok(payload)
    }

    /// Reads a `T`, and counts its memory. That is its parts' memory, or its own size if that is more.
    fn counted<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let least = self.reading.memory + size_of::<T>();
        let value = read(self);
        self.reading.memory = self.reading.memory.max(least);
        match self.reading.is_full() {
            true => Err(Fault::new("the values take more than 256 MiB of memory")),
            false => value,
        }
    }

    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        descend(&mut self.depth)?;
        let value = self.counted(read);
        self.depth -= 1;
        value
    }

    /// Passes an array's or a map's items to `visit`, and fails if any are left unread.
    fn items<T>(
        &mut self,
        left: Option<usize>,
        visit: impl FnOnce(&mut Items<'_, 'de, 'r>) -> Read<T>,
    ) -> Read<T> {
        self.deeper(|reader| {
            let mut items = Items { reader, left };
            let value = visit(&mut items)?;
            match items.has_next() {
                true => Err(Fault::new(TOO_MANY)),
                false => Ok(value),
            }
        })
    }

    /// Reads a stored unit or newtype as a tuple struct that has since gained fields with defaults.
    fn grown_tuple<V: Visitor<'de>>(&mut self, fields: usize, visitor: V) -> Read<V::Value> {
        self.reading.has_grown = true;
        self.items(Some(fields), |items| visitor.visit_seq(items))
    }

    fn grown_struct<V: Visitor<'de>>(&mut self, visitor: V) -> Read<V::Value> {
        self.reading.has_grown = true;
        self.items(Some(0), |items| visitor.visit_map(items))
    }

    /// Reads the item that begins with this header.
    fn item<V: Visitor<'de>>(&mut self, header: Header, visitor: V) -> Read<V::Value> {
        match header {
            Header::Array(length) => self.items(length, |items| visitor.visit_seq(items)),
            Header::Map(length) => self.items(length, |items| visitor.visit_map(items)),
            header => self.scalar(header, visitor),
        }
    }

    /// Reads an item that holds no others.
    fn scalar<V: Visitor<'de>>(&mut self, header: Header, visitor: V) -> Read<V::Value> {
        match header {
            Header::Simple(simple::NULL | simple::UNDEFINED) => visitor.visit_unit(),
            Header::Simple(simple::FALSE) => visitor.visit_bool(false),
            Header::Simple(simple::TRUE) => visitor.visit_bool(true),
            Header::Positive(number) => visitor.visit_u64(number),
            Header::Negative(magnitude) => match i64::try_from(magnitude) {
                Ok(magnitude) => visitor.visit_i64(!magnitude),
                Err(_) => visitor.visit_i128(!i128::from(magnitude)),
            },
            Header::Tag(tag::BIGPOS) => visitor.visit_u128(self.magnitude()?),
            Header::Tag(tag::BIGNEG) => {
                visitor.visit_i128(!i128::try_from(self.magnitude()?).map_err(Fault::new)?)
            }
            Header::Tag(TICK_TAG) => visitor.visit_u32(self.tick()?),
            Header::Float(number) => visitor.visit_f64(number),
            Header::Bytes(Some(length)) => visitor.visit_borrowed_bytes(self.payload(length)?),
            Header::Text(Some(length)) => {
                self.last_text = str::from_utf8(self.payload(length)?).map_err(Fault::new)?;
                visitor.visit_borrowed_str(self.last_text)
            }
            _ => Err(malformed()),
        }
    }

    fn magnitude(&mut self) -> Read<u128> {
        let Header::Bytes(Some(length @ ..=16)) = self.pull()? else {
            return Err(malformed());
        };
        let bytes = self.payload(length)?.iter();
        Ok(bytes.fold(0, |number, &byte| number << 8 | u128::from(byte)))
    }

    fn tick(&mut self) -> Read<u32> {
        let Header::Positive(number) = self.pull()? else {
            return Err(malformed());
        };
        Ok((number as u32).wrapping_add_signed(self.reading.tick_shift))
    }
}

/// Methods that read only one kind of item. Serde's visitors would convert between some kinds, and so
/// misread a type that has changed.
macro_rules! only {
    ($($kind:literal, $fits:pat, $read:ident: $($method:ident)+;)+) => {
        $($(fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            match self.unwrap().pull()? {
                header @ $fits => self.$read(header, visitor),
                _ => Err(mismatch($kind)),
            }
        })+)+
    };
}

impl<'de> Deserializer<'de> for &mut Reader<'de, '_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        while self.accept(NEWTYPE) {}
        if self.accept(SOME) {
            return self.deeper(|reader| visitor.visit_some(reader));
        }
        let header = self.pull()?;
        self.item(header, visitor)
    }

    only! {
        "flag or unit", Header::Simple(_), scalar: deserialize_bool deserialize_unit;
        "integer", (Header::Positive(_) | Header::Negative(_) | Header::Tag(_)), scalar:
            deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128;
        "float", Header::Float(_), scalar: deserialize_f32 deserialize_f64;
        "text", Header::Text(_), scalar:
            deserialize_char deserialize_str deserialize_string deserialize_identifier;
        "bytes", (Header::Bytes(_) | Header::Array(_)), item: deserialize_bytes deserialize_byte_buf;
        "map", Header::Map(_), item: deserialize_map;
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        while self.accept(NEWTYPE) {}
        if self.accept(NONE) {
            return visitor.visit_none();
        }
        self.accept(SOME);
        self.deeper(|reader| visitor.visit_some(reader))
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Read<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Read<V::Value> {
        if self.accept(UNIT) {
            return self.grown_tuple(0, visitor);
        }
        self.accept(NEWTYPE);
        self.deeper(|reader| visitor.visit_newtype_struct(reader))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.unwrap().pull()? {
            Header::Array(length) => self.items(length, |items| visitor.visit_seq(items)),
            Header::Bytes(Some(length)) => {
                let bytes = self.payload(length)?.iter().copied();
                SeqDeserializer::new(bytes).deserialize_seq(visitor)
            }
            _ => Err(mismatch("list")),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Read<V::Value> {
        self.accept(SOME);
        if self.accept_unit() {
            return self.grown_tuple(0, visitor);
        }
        let before = self.rest;
        if let Header::Array(length) = self.pull()? {
            return self.items(length, |items| visitor.visit_seq(items));
        }
        self.rest = before;
        self.accept(NEWTYPE);
        self.grown_tuple(1, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Read<V::Value> {
        match self.unwrap().accept_unit() {
            true => self.grown_struct(visitor),
            false => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Read<V::Value> {
        let has_fields = self.unwrap().accept(VARIANT);
        self.counted(|reader| visitor.visit_enum(Variant { reader, has_fields }))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Read<V::Value> {
        Err(Fault::new(format_args!(
            "it does not read the field {:?}",
            self.last_text
        )))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The elements of an array, or the entries of a map.
struct Items<'a, 'de, 'r> {
    reader: &'a mut Reader<'de, 'r>,
    /// The number of items left. `None` if the length is unknown, and a `BREAK` ends them.
    left: Option<usize>,
}

impl Items<'_, '_, '_> {
    fn has_next(&mut self) -> bool {
        if self.left.is_none() && self.reader.accept(BREAK) {
            self.left = Some(0);
        }
        self.left != Some(0)
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de, '_> {
    type Error = Fault;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Read<Option<T::Value>> {
        if !self.has_next() {
            return Ok(None);
        }
        self.left = self.left.map(|left| left - 1);
        de::MapAccess::next_value_seed(self, seed).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        // Each item takes a byte at least, whatever the file claims.
        Some(self.left?.min(self.reader.rest.len()))
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de, '_> {
    type Error = Fault;

    fn next_key_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Read<Option<T::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Read<T::Value> {
        self.reader.counted(|reader| seed.deserialize(reader))
    }
}

struct Variant<'a, 'de, 'r> {
    reader: &'a mut Reader<'de, 'r>,
    has_fields: bool,
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de, '_> {
    type Error = Fault;
    type Variant = Self;

    fn variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Read<(T::Value, Self)> {
        let name: &str = serde::Deserialize::deserialize(&mut *self.reader)?;
        Ok((seed.deserialize(name.into_deserializer())?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de, '_> {
    type Error = Fault;

    fn unit_variant(self) -> Read<()> {
        match self.has_fields {
            true => Err(Fault::new(TOO_MANY)),
            false => Ok(()),
        }
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Read<T::Value> {
        if !self.has_fields {
            // Serde gives no default to a variant's only field, but an `Option` reads this as `None`.
            self.reader.reading.has_grown = true;
            return seed.deserialize(().into_deserializer());
        }
        self.reader.accept(NEWTYPE);
        self.reader.deeper(|reader| seed.deserialize(reader))
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Read<V::Value> {
        match self.has_fields {
            true => self.reader.deserialize_tuple_struct("", length, visitor),
            false => self.reader.grown_tuple(0, visitor),
        }
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Read<V::Value> {
        match self.has_fields {
            true => self.reader.deserialize_map(visitor),
            false => self.reader.grown_struct(visitor),
        }
    }
}
