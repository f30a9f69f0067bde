//! A value as a tree that describes itself, which serde can read back whatever its attributes.
//!
//! It is slow, and only for values that the codec has refused: to copy one, and to say why.

use std::{any::type_name, cell::Cell};

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, Serialize, Serializer, ser};

type Name = &'static str;

/// A serde attribute that needs a format with names and types in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Attribute {
    Tag,
    TagAndContent,
    Untagged,
    Flatten,
    SkipSerializingIf,
}

pub(crate) fn copy<T: Serialize + DeserializeOwned>(value: &T) -> Option<T> {
    T::deserialize(&Node::of(value).ok()?).ok()
}

/// The attributes that show in this value, each with the name of the type that has it.
pub(crate) fn attributes<T: Serialize + DeserializeOwned>(value: &T) -> Vec<(Name, Attribute)> {
    let mut found = Vec::new();
    if let Ok(tree) = Node::of(value) {
        // Some show only in how the type reads.
        let _ = T::deserialize(&tree);
        tree.collect(false, &mut found);
    }
    found.sort_unstable();
    found.dedup();
    found
}

#[derive(Default)]
struct Node {
    type_name: Name,
    shape: Shape,
    /// A map's keys and values alternate. A variant is a map of one entry.
    parts: Vec<Node>,
    attribute: Cell<Option<Attribute>>,
}

#[derive(Default)]
enum Shape {
    #[default]
    Unit,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    WideSigned(i128),
    WideUnsigned(u128),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Option,
    Newtype,
    Seq,
    Map,
}

impl Node {
    fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self, Error> {
        let mut node = value.serialize(Writer::default())?;
        node.type_name = type_name::<T>().trim_start_matches('&');
        Ok(node)
    }

    fn new(shape: Shape, parts: impl IntoIterator<Item = Self>) -> Self {
        Self {
            shape,
            parts: parts.into_iter().collect(),
            ..Self::default()
        }
    }

    fn variant(name: Name, content: Self) -> Result<Self, Error> {
        Ok(Self::new(Shape::Map, [Self::of(name)?, content]))
    }

    fn blame(&self, attribute: Attribute) {
        self.attribute.set(self.attribute.get().or(Some(attribute)));
    }

    /// serde reads all that is `inside` a tagged or flattened type as if it were untagged.
    fn collect(&self, inside: bool, found: &mut Vec<(Name, Attribute)>) {
        let own = self.attribute.get();
        let guilty = own.filter(|&own| !inside || own != Attribute::Untagged);
        found.extend(guilty.map(|own| (self.type_name, own)));
        for part in &self.parts {
            part.collect(inside || own.is_some(), found);
        }
    }

    fn entries(&self) -> MapDeserializer<'_, impl Iterator<Item = (&Self, &Self)>, Error> {
        let pairs = self.parts.as_chunks().0.iter();
        MapDeserializer::new(pairs.map(|[key, value]| (key, value)))
    }

    fn visit<'de, V: Visitor<'de>>(&'de self, visitor: V) -> Result<V::Value, Error> {
        match (&self.shape, self.parts.first()) {
            (Shape::Unit, _) | (Shape::Newtype, None) => visitor.visit_unit(),
            (&Shape::Bool(value), _) => visitor.visit_bool(value),
            (&Shape::Signed(value), _) => visitor.visit_i64(value),
            (&Shape::Unsigned(value), _) => visitor.visit_u64(value),
            (&Shape::WideSigned(value), _) => visitor.visit_i128(value),
            (&Shape::WideUnsigned(value), _) => visitor.visit_u128(value),
            (&Shape::Float(value), _) => visitor.visit_f64(value),
            (Shape::Text(value), _) => visitor.visit_str(value),
            (Shape::Bytes(value), _) => visitor.visit_bytes(value),
            (Shape::Option, None) => visitor.visit_none(),
            (Shape::Option, Some(inner)) => visitor.visit_some(inner),
            (Shape::Newtype, Some(inner)) => visitor.visit_newtype_struct(inner),
            (Shape::Seq, _) => visitor.visit_seq(SeqDeserializer::new(self.parts.iter())),
            (Shape::Map, _) => visitor.visit_map(self.entries()),
        }
    }
}

/// Builds one node, which is the content of `variant` if there is one.
#[derive(Default)]
struct Writer {
    node: Node,
    variant: Option<Name>,
}

impl Writer {
    fn open(shape: Shape, variant: Option<Name>) -> Result<Self, Error> {
        let node = Node::new(shape, []);
        Ok(Self { node, variant })
    }

    fn push<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let part = Node::of(value)?;
        // No field can be a bare `str`, so serde added this one.
        if part.type_name == "str" {
            self.node.blame(Attribute::Tag);
        } else if part.type_name.ends_with("::AdjacentlyTaggedEnumVariant") {
            self.node.blame(Attribute::TagAndContent);
        }
        self.node.parts.push(part);
        Ok(())
    }

    fn finish(self) -> Result<Node, Error> {
        let Some(name) = self.variant else {
            return Ok(self.node);
        };
        let attribute = self.node.attribute.take();
        let node = Node::variant(name, self.node)?;
        node.attribute.set(attribute);
        Ok(node)
    }
}

macro_rules! write_leaves {
    ($($shape:ident: $($method:ident($kind:ty))+;)+) => {
        $($(fn $method(self, value: $kind) -> Result<Node, Error> { Ok(Node::new(Shape::$shape(value.into()), [])) })+)+
    };
}

macro_rules! write_others {
    ($($method:ident $(<$generic:ident>)? ($($name:tt: $kind:ty),*) -> $result:ty = $value:expr;)+) => {
        $(fn $method $(<$generic: Serialize + ?Sized>)? (self, $($name: $kind),*) -> Result<$result, Error> { $value })+
    };
}

impl Serializer for Writer {
    type Ok = Node;
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    write_leaves! {
        Bool: serialize_bool(bool);
        Signed: serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64);
        Unsigned: serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64);
        WideSigned: serialize_i128(i128);
        WideUnsigned: serialize_u128(u128);
        Float: serialize_f32(f32) serialize_f64(f64);
        Text: serialize_char(char) serialize_str(&str);
        Bytes: serialize_bytes(&[u8]);
    }
    write_others! {
        serialize_unit() -> Node = Ok(Node::default());
        serialize_unit_struct(_: Name) -> Node = Ok(Node::default());
        serialize_unit_variant(_: Name, _: u32, name: Name) -> Node = Node::variant(name, Node::default());
        serialize_none() -> Node = Ok(Node::new(Shape::Option, []));
        serialize_some<T>(value: &T) -> Node = Ok(Node::new(Shape::Option, [Node::of(value)?]));
        serialize_newtype_struct<T>(_: Name, value: &T) -> Node = Ok(Node::new(Shape::Newtype, [Node::of(value)?]));
        serialize_newtype_variant<T>(_: Name, _: u32, name: Name, value: &T) -> Node = Node::variant(name, Node::of(value)?);
        serialize_seq(_: Option<usize>) -> Self = Self::open(Shape::Seq, None);
        serialize_tuple(_: usize) -> Self = Self::open(Shape::Seq, None);
        serialize_tuple_struct(_: Name, _: usize) -> Self = Self::open(Shape::Seq, None);
        serialize_tuple_variant(_: Name, _: u32, name: Name, _: usize) -> Self = Self::open(Shape::Seq, Some(name));
        serialize_struct(_: Name, _: usize) -> Self = Self::open(Shape::Map, None);
        serialize_struct_variant(_: Name, _: u32, name: Name, _: usize) -> Self = Self::open(Shape::Map, Some(name));
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Self, Error> {
        let map = Self::open(Shape::Map, None)?;
        if len.is_none() {
            map.node.blame(Attribute::Flatten);
        }
        Ok(map)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! write_parts {
    ($($compound:ident: $($method:ident)+;)+ [$($named:ident)+]) => {
        $(impl ser::$compound for Writer {
            type Ok = Node;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> { self.push(value) })+

            fn end(self) -> Result<Node, Error> { self.finish() }
        })+
        $(impl ser::$named for Writer {
            type Ok = Node;
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<(), Error> {
                self.node.parts.push(Node::of(name)?);
                self.push(value)
            }

            fn skip_field(&mut self, _: Name) -> Result<(), Error> {
                self.node.blame(Attribute::SkipSerializingIf);
                Ok(())
            }

            fn end(self) -> Result<Node, Error> { self.finish() }
        })+
    };
}

write_parts! {
    SerializeSeq: serialize_element;
    SerializeTuple: serialize_element;
    SerializeTupleStruct: serialize_field;
    SerializeTupleVariant: serialize_field;
    SerializeMap: serialize_key serialize_value;
    [SerializeStruct SerializeStructVariant]
}

macro_rules! read {
    ($($method:ident($($kind:ty),*))+) => {
        $(fn $method<V: Visitor<'de>>(self, $(_: $kind,)* visitor: V) -> Result<V::Value, Error> { self.visit(visitor) })+
    };
}

impl<'de> Deserializer<'de> for &'de Node {
    type Error = Error;

    read! {
        deserialize_bool() deserialize_char() deserialize_str() deserialize_string() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_bytes() deserialize_byte_buf() deserialize_option() deserialize_seq() deserialize_map()
        deserialize_unit() deserialize_unit_struct(Name) deserialize_newtype_struct(Name)
        deserialize_struct(Name, &'static [Name]) deserialize_identifier()
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.blame(Attribute::Untagged);
        self.visit(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        // A field with no name is left out without a call to `skip_field`.
        if self.parts.len() < len {
            self.blame(Attribute::SkipSerializingIf);
        }
        self.visit(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: Name,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: Name,
        _: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(MapAccessDeserializer::new(self.entries()))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl<'de> IntoDeserializer<'de, Error> for &'de Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
