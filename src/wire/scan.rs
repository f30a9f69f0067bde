//! Looks through a whole value, with a serializer that writes nothing.

use std::fmt::Error;

use serde::{Deserialize, Serialize, Serializer, ser};

/// Whether the value is free of NaN and infinity.
pub(crate) fn is_finite(value: &impl Serialize) -> bool {
    value.serialize(Scan::Numbers).is_ok()
}

/// Whether `skip_serializing_if` leaves out no named field of the value.
pub(crate) fn is_complete(value: &impl Serialize) -> bool {
    value.serialize(Scan::Fields).is_ok()
}

/// Wraps server entities that are deliberately not mapped, so that `any_long` skips them.
#[derive(Serialize, Deserialize, Debug, Clone, Default, PartialEq)]
pub(crate) struct ServersOwn<T>(pub T);

/// Whether the value holds a `u64` that passes the test, outside any [`ServersOwn`].
pub(crate) fn any_long(value: &impl Serialize, test: &dyn Fn(u64) -> bool) -> bool {
    value.serialize(Scan::Longs(test)).is_err()
}

/// A serializer that fails on finding a non-finite number, a skipped field, or a `u64` that passes a test.
#[derive(Clone, Copy)]
enum Scan<'a> {
    Numbers,
    Fields,
    Longs(&'a dyn Fn(u64) -> bool),
}

#[inline]
fn fail_if(is_found: bool) -> Result<(), Error> {
    if is_found { Err(Error) } else { Ok(()) }
}

macro_rules! accept {
    ($($method:ident($($kind:ty),*))+) => {
        $(#[inline] fn $method(self, $(_: $kind),*) -> Result<(), Error> { Ok(()) })+
    };
}

macro_rules! open {
    ($($method:ident($($kind:ty),*))+) => {
        $(#[inline] fn $method(self, $(_: $kind),*) -> Result<Self, Error> { Ok(self) })+
    };
}

macro_rules! look_into {
    ($($method:ident($($kind:ty),*))+) => {
        $(fn $method<T: Serialize + ?Sized>(self, $(_: $kind,)* value: &T) -> Result<(), Error> { value.serialize(self) })+
    };
}

macro_rules! look_into_each {
    ($($compound:ident: $($method:ident($($kind:ty),*))+ $(, $skip:ident)?;)+) => {
        $(impl ser::$compound for Scan<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $kind,)* value: &T) -> Result<(), Error> { value.serialize(*self) })+

            $(#[inline] fn $skip(&mut self, _: Name) -> Result<(), Error> { fail_if(matches!(self, Scan::Fields)) })?

            fn end(self) -> Result<(), Error> { Ok(()) }
        })+
    };
}

type Name = &'static str;

impl Serializer for Scan<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    #[inline]
    fn serialize_f32(self, value: f32) -> Result<(), Error> {
        self.serialize_f64(value.into())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result<(), Error> {
        fail_if(matches!(self, Self::Numbers) && !value.is_finite())
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Result<(), Error> {
        fail_if(matches!(self, Self::Longs(test) if test(value)))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<(), Error> {
        match (self, name) {
            (Self::Longs(_), "ServersOwn") => Ok(()),
            _ => value.serialize(self),
        }
    }

    accept! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u128(u128)
        serialize_none() serialize_unit() serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }
    open! {
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_tuple_struct(Name, usize) serialize_tuple_variant(Name, u32, Name, usize)
        serialize_struct(Name, usize) serialize_struct_variant(Name, u32, Name, usize)
    }
    look_into! { serialize_some() serialize_newtype_variant(Name, u32, Name) }
}

look_into_each! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key() serialize_value();
    SerializeStruct: serialize_field(Name), skip_field;
    SerializeStructVariant: serialize_field(Name), skip_field;
}

#[cfg(test)]
mod tests {
    use bevy::math::Vec3;

    use super::*;

    #[test]
    fn a_bad_number_is_found_however_deep() {
        assert!(is_finite(&(1u8, Some(vec![Vec3::MAX]))));
        assert!(!is_finite(&(1u8, Some(vec![Vec3::ONE, Vec3::INFINITY]))));
        assert!(!is_finite(&Ok::<_, ()>(f64::NAN)));
    }
}
