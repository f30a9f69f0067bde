//! A game's values come back as they were, or are refused when saving.

use std::{cell::RefCell, collections::BTreeMap, fmt, fmt::Debug};

use bevy::platform::collections::HashMap;
use fastrand::Rng;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};
use serde::ser::{SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant};
use serde::ser::{SerializeTuple, SerializeTupleStruct, SerializeTupleVariant, Serializer};

use super::files::world_of_version_1;
use super::*;

#[derive(Component, Serialize, Deserialize, Debug, Clone, PartialEq)]
struct Holds<T>(T);

trait Value: Component + Serialize + DeserializeOwned {}

impl<T: Component + Serialize + DeserializeOwned> Value for T {}

fn app_of<T: Value>() -> App {
    offline(|app| _ = app.record::<T>("it"))
}

fn save<T: Value>(app: &mut App, value: T) -> Result<SavedWorld, RecordingError> {
    let entity = app.world_mut().spawn((Replicated, value)).id();
    let saved = SavedWorld::capture(app.world_mut(), [entity]);
    app.world_mut().despawn(entity);
    saved.map(through_bytes)
}

fn load<T: Value>(app: &mut App, saved: &SavedWorld) -> Option<T> {
    let entity = *saved.restore(app.world_mut()).ok()?.values().next()?;
    app.world_mut().entity_mut(entity).take()
}

/// A value of any shape in serde's data model. It stands for its own type as it is read.
#[derive(Debug, Clone, PartialEq)]
enum Any {
    Bool(bool),
    /// With its width in bits.
    Signed(u8, i128),
    Unsigned(u8, u128),
    /// As bits, so that a NaN equals itself.
    F32(u32),
    F64(u64),
    Char(char),
    Text(String),
    Bytes(Vec<u8>),
    Option(Option<Box<Any>>),
    /// Any shape but the above, with its parts. A map's keys and values alternate.
    Of(Shape, Vec<Any>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Shape {
    Unit,
    UnitStruct,
    UnitVariant,
    NewtypeStruct,
    NewtypeVariant,
    Seq { knows_length: bool },
    Map { knows_length: bool },
    Tuple,
    TupleStruct,
    TupleVariant,
    Struct,
    StructVariant,
}

const FIELDS: &[&str] = &["a", "b", "c"];

impl Any {
    fn random(rng: &mut Rng, depth: u8) -> Self {
        use Shape::*;
        let (width, knows_length) = (8 << rng.u8(..5), rng.bool());
        let shift = rng.u8(128 - width..128);
        let text = |rng: &mut Rng| {
            let length = rng.choice([0, 1, 3, 30, 5000]).unwrap();
            String::from_iter((0..length).map(|_| rng.char(..)))
        };
        let (shape, count) = match rng.u8(..if depth == 0 { 12 } else { 36 }) {
            0 => return Self::Bool(rng.bool()),
            1 => return Self::Signed(width, rng.i128(..) >> shift),
            2 => return Self::Unsigned(width, rng.u128(..) >> shift),
            3 => {
                return Self::F32(
                    rng.choice([f32::NAN, -0.0, 1e-45, 0.1, 0.5, f32::MAX])
                        .unwrap()
                        .to_bits(),
                );
            }
            4 => return Self::F64(rng.u64(..)),
            5 => return Self::Char(rng.char(..)),
            6 => return Self::Text(text(rng)),
            7 => return Self::Bytes(text(rng).into()),
            8 => return Self::Option(None),
            9..12 => (rng.choice([Unit, UnitStruct, UnitVariant]).unwrap(), 0),
            12..18 => return Self::Option(Some(Self::random(rng, depth - 1).into())),
            18..23 => (rng.choice([NewtypeStruct, NewtypeVariant]).unwrap(), 1),
            23..26 => (Map { knows_length }, 2 * rng.u8(..3)),
            _ => {
                let shapes = [
                    Seq { knows_length },
                    Tuple,
                    TupleStruct,
                    TupleVariant,
                    Struct,
                    StructVariant,
                ];
                (rng.choice(shapes).unwrap(), rng.u8(..=3))
            }
        };
        Self::Of(
            shape,
            (0..count).map(|_| Self::random(rng, depth - 1)).collect(),
        )
    }
}

impl Serialize for Any {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (shape, parts) = match self {
            &Self::Bool(own) => return out.serialize_bool(own),
            &Self::Signed(8, own) => return out.serialize_i8(own as _),
            &Self::Signed(16, own) => return out.serialize_i16(own as _),
            &Self::Signed(32, own) => return out.serialize_i32(own as _),
            &Self::Signed(64, own) => return out.serialize_i64(own as _),
            &Self::Signed(_, own) => return out.serialize_i128(own),
            &Self::Unsigned(8, own) => return out.serialize_u8(own as _),
            &Self::Unsigned(16, own) => return out.serialize_u16(own as _),
            &Self::Unsigned(32, own) => return out.serialize_u32(own as _),
            &Self::Unsigned(64, own) => return out.serialize_u64(own as _),
            &Self::Unsigned(_, own) => return out.serialize_u128(own),
            &Self::F32(bits) => return out.serialize_f32(f32::from_bits(bits)),
            &Self::F64(bits) => return out.serialize_f64(f64::from_bits(bits)),
            &Self::Char(own) => return out.serialize_char(own),
            Self::Text(own) => return out.serialize_str(own),
            Self::Bytes(own) => return out.serialize_bytes(own),
            Self::Option(own) => return own.serialize(out),
            Self::Of(shape, parts) => (*shape, parts),
        };
        macro_rules! each {
            ($begun:expr, $items:expr, |$own:ident, $item:pat_param| $put:expr) => {{
                let mut $own = $begun?;
                $items.try_for_each(|$item| $put)?;
                $own.end()
            }};
        }
        let (count, mut all, mut fields) = (parts.len(), parts.iter(), FIELDS.iter().zip(parts));
        match shape {
            Shape::Unit => out.serialize_unit(),
            Shape::UnitStruct => out.serialize_unit_struct("S"),
            Shape::UnitVariant => out.serialize_unit_variant("E", 0, "V"),
            Shape::NewtypeStruct => out.serialize_newtype_struct("S", &parts[0]),
            Shape::NewtypeVariant => out.serialize_newtype_variant("E", 0, "V", &parts[0]),
            Shape::Seq { knows_length } => each!(
                out.serialize_seq(knows_length.then_some(count)),
                all,
                |own, part| own.serialize_element(part)
            ),
            Shape::Map { knows_length } => each!(
                out.serialize_map(knows_length.then_some(count / 2)),
                parts.chunks(2),
                |own, pair| own.serialize_entry(&pair[0], &pair[1])
            ),
            Shape::Tuple => each!(out.serialize_tuple(count), all, |own, part| own
                .serialize_element(part)),
            Shape::TupleStruct => {
                each!(out.serialize_tuple_struct("S", count), all, |own, part| own
                    .serialize_field(part))
            }
            Shape::TupleVariant => each!(
                out.serialize_tuple_variant("E", 0, "V", count),
                all,
                |own, part| own.serialize_field(part)
            ),
            Shape::Struct => each!(
                out.serialize_struct("S", count),
                fields,
                |own, (name, part)| own.serialize_field(name, part)
            ),
            Shape::StructVariant => each!(
                out.serialize_struct_variant("E", 0, "V", count),
                fields,
                |own, (name, part)| own.serialize_field(name, part)
            ),
        }
    }
}

thread_local! {
    /// The value whose type is to be read.
    static TYPE: RefCell<Any> = const { RefCell::new(Any::Bool(false)) };
}

impl<'de> Deserialize<'de> for Any {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        TYPE.with_borrow(|own| own.deserialize(input))
    }
}

impl<'de> DeserializeSeed<'de> for &Any {
    type Value = Any;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Any, D::Error> {
        macro_rules! read {
            ($kind:ty) => {
                <$kind>::deserialize(input)?.into()
            };
        }
        Ok(match *self {
            Any::Bool(_) => Any::Bool(read!(bool)),
            Any::Signed(8, _) => Any::Signed(8, read!(i8)),
            Any::Signed(16, _) => Any::Signed(16, read!(i16)),
            Any::Signed(32, _) => Any::Signed(32, read!(i32)),
            Any::Signed(64, _) => Any::Signed(64, read!(i64)),
            Any::Signed(..) => Any::Signed(128, read!(i128)),
            Any::Unsigned(8, _) => Any::Unsigned(8, read!(u8)),
            Any::Unsigned(16, _) => Any::Unsigned(16, read!(u16)),
            Any::Unsigned(32, _) => Any::Unsigned(32, read!(u32)),
            Any::Unsigned(64, _) => Any::Unsigned(64, read!(u64)),
            Any::Unsigned(..) => Any::Unsigned(128, read!(u128)),
            Any::F32(_) => Any::F32(f32::deserialize(input)?.to_bits()),
            Any::F64(_) => Any::F64(f64::deserialize(input)?.to_bits()),
            Any::Char(_) => Any::Char(read!(char)),
            Any::Text(_) => Any::Text(read!(Box<str>)),
            Any::Bytes(_) => input.deserialize_bytes(self)?,
            Any::Option(_) => input.deserialize_option(self)?,
            Any::Of(shape, ref parts) => match shape {
                Shape::Unit => input.deserialize_unit(self),
                Shape::UnitStruct => input.deserialize_unit_struct("S", self),
                Shape::NewtypeStruct => input.deserialize_newtype_struct("S", self),
                Shape::Seq { .. } => input.deserialize_seq(self),
                Shape::Map { .. } => input.deserialize_map(self),
                Shape::Tuple => input.deserialize_tuple(parts.len(), self),
                Shape::TupleStruct => input.deserialize_tuple_struct("S", parts.len(), self),
                Shape::Struct => input.deserialize_struct("S", &FIELDS[..parts.len()], self),
                _ => input.deserialize_enum("E", &["V"], self),
            }?,
        })
    }
}

impl Any {
    fn parts(&self) -> (Shape, &[Any]) {
        let Self::Of(shape, parts) = self else {
            panic!("{self:?} was read as a value with parts");
        };
        (*shape, parts)
    }
}

impl<'de> Visitor<'de> for &Any {
    type Value = Any;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.fmt(out)
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Any, E> {
        Ok(Any::Bytes(bytes.into()))
    }

    fn visit_none<E>(self) -> Result<Any, E> {
        Ok(Any::Option(None))
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<Any, D::Error> {
        let Any::Option(Some(inner)) = self else {
            panic!("{self:?} was read as `Some`");
        };
        Ok(Any::Option(Some(inner.deserialize(input)?.into())))
    }

    fn visit_unit<E>(self) -> Result<Any, E> {
        Ok(Any::Of(self.parts().0, Vec::new()))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, input: D) -> Result<Any, D::Error> {
        let (shape, parts) = self.parts();
        Ok(Any::Of(shape, vec![parts[0].deserialize(input)?]))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Any, A::Error> {
        let (shape, parts) = self.parts();
        let read = parts
            .iter()
            .filter_map(|part| items.next_element_seed(part).transpose());
        Ok(Any::Of(shape, read.collect::<Result<_, _>>()?))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Any, A::Error> {
        let ((shape, parts), mut read) = (self.parts(), Vec::new());
        if let Shape::Map { .. } = shape {
            for pair in parts.chunks(2) {
                read.extend(
                    entries
                        .next_entry_seed(&pair[0], &pair[1])?
                        .into_iter()
                        .flat_map(<[_; 2]>::from),
                );
            }
        } else {
            while let Some(name) = entries.next_key::<String>()? {
                let index = FIELDS.iter().position(|own| *own == name).unwrap();
                read.push(entries.next_value_seed(&parts[index])?);
            }
        }
        Ok(Any::Of(shape, read))
    }

    fn visit_enum<A: de::EnumAccess<'de>>(self, input: A) -> Result<Any, A::Error> {
        use de::VariantAccess;
        let ((shape, parts), (_, variant)) = (self.parts(), input.variant::<String>()?);
        match shape {
            Shape::UnitVariant => variant.unit_variant().and_then(|()| self.visit_unit()),
            Shape::NewtypeVariant => Ok(Any::Of(
                shape,
                vec![variant.newtype_variant_seed(&parts[0])?],
            )),
            Shape::TupleVariant => variant.tuple_variant(parts.len(), self),
            _ => variant.struct_variant(&FIELDS[..parts.len()], self),
        }
    }
}

#[test]
fn random_values_of_every_shape_come_back_equal() {
    let mut app = app_of::<Holds<Any>>();
    for seed in 0..4000 {
        let value = Any::random(&mut Rng::with_seed(seed), 4);
        TYPE.set(value.clone());
        let saved = save(&mut app, Holds(value.clone()))
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(load(&mut app, &saved), Some(Holds(value)), "seed {seed}");
    }
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
struct Chain(Option<Box<Chain>>, u8);

fn chain(links: usize) -> Chain {
    (1..links).fold(Chain(None, 0), |inner, _| Chain(Some(inner.into()), 1))
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq, Eq, Hash)]
enum Item {
    Arrow,
    Key(u8),
}

/// Asserts that a value comes back from this version, and from the CBOR that version 1 wrote.
#[track_caller]
fn assert_survives<
    T: Serialize + DeserializeOwned + Debug + Clone + PartialEq + Send + Sync + 'static,
>(
    value: T,
) {
    let (mut app, value) = (app_of::<Holds<T>>(), Holds(value));
    for saved in [save(&mut app, value.clone()).unwrap(), as_version_1(&value)] {
        assert!(
            load(&mut app, &saved).as_ref() == Some(&value),
            "{:?}",
            problems(app.world())
        );
    }
}

fn as_version_1(value: &impl Serialize) -> SavedWorld {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    SavedWorld::read(&world_of_version_1("it", &bytes, 1)[..]).unwrap()
}

#[test]
fn what_version_1_wrote_but_could_not_read_is_read() {
    assert_survives((
        HashMap::from([(ivec3(1, 2, 3), 7u8), (IVec3::NEG_X, 8)]),
        HashMap::from([(Item::Key(1), 7u8), (Item::Arrow, 9)]),
        BTreeMap::from([((1, -2), Some(3u128 << 100)), ((0, 0), None)]),
        (
            i128::MIN,
            i128::from(i64::MIN) - 1,
            Name::new("y".repeat(5000)),
        ),
    ));
    assert_survives(chain(1000));
}

#[test]
fn serde_s_attributes_work() {
    #[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
    #[serde(tag = "kind")]
    enum Tagged {
        Bare,
        Full {
            item: Option<Item>,
            wrapped: Holds<u8>,
        },
    }
    #[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
    #[serde(tag = "kind", content = "own")]
    enum Adjacent {
        Bare,
        Pair(u8, f32),
    }
    #[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
    #[serde(untagged)]
    enum Untagged {
        Number(i32),
        List(Vec<Option<Item>>),
        Bare,
    }
    #[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
    struct Flat {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rare: Option<u8>,
        #[serde(flatten)]
        rest: BTreeMap<String, Tagged>,
    }

    let full = Tagged::Full {
        item: Some(Item::Key(2)),
        wrapped: Holds(3),
    };
    assert_survives((
        [Adjacent::Bare, Adjacent::Pair(1, 0.1)],
        [
            Untagged::Number(-4),
            Untagged::List(vec![None, Some(Item::Arrow)]),
            Untagged::Bare,
        ],
        Flat {
            rare: None,
            rest: [("a".into(), Tagged::Bare), ("b".into(), full)].into(),
        },
    ));
}

#[test]
fn a_value_that_could_not_be_read_is_refused_when_saving() {
    fn refusal<T: Serialize + DeserializeOwned + Send + Sync + 'static>(value: T) -> String {
        save(&mut app_of::<Holds<T>>(), Holds(value))
            .unwrap_err()
            .to_string()
    }

    #[derive(Serialize, Deserialize)]
    struct Lopsided {
        #[serde(skip_deserializing)]
        gold: u32,
    }

    assert!(
        refusal(Lopsided { gold: 1 })
            .contains("cannot read back what it writes (it does not read the field \"gold\")")
    );
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Number {
        Float(f32),
        Whole(i32),
    }

    assert!(refusal(Number::Whole(3)).contains("comes back as another value"));
    assert!(refusal(chain(1100)).contains("2,048 levels"));
    assert!(refusal(vec![0u8; 1 << 20]).contains("1 MiB"));
}

#[test]
fn values_that_would_fill_the_memory_are_refused_when_saving_and_when_loading() {
    type Wide = Holds<Vec<Option<[[u64; 32]; 4]>>>;
    let (mut app, value): (_, Wide) = (app_of::<Wide>(), Holds(vec![None; 100_000]));
    let mut bytes = Vec::new();
    ciborium::into_writer(&value, &mut bytes).unwrap();
    let before = app.world().entity_count();
    let restore = SavedWorld::read(&world_of_version_1("it", &bytes, 100)[..])
        .unwrap()
        .restore(app.world_mut());
    assert!(
        matches!(restore, Err(RecordingError::TooLarge(_))) && app.world().entity_count() == before
    );
    app.world_mut()
        .spawn_batch([(); 3].map(|()| (Replicated, value.clone())));
    assert!(matches!(
        SavedWorld::capture_all(app.world_mut()),
        Err(RecordingError::TooLarge(_))
    ));
}

macro_rules! types {
    ($($item:item)+) => { $(#[derive(Component, Serialize, Deserialize, Debug, Clone, PartialEq)] $item)+ };
}

types! {
    struct Unit;
    struct One<T>(T);
    struct Two<T>(T, #[serde(default)] u8);
    struct Named { #[serde(default)] b: u8 }
    struct Defaulted(#[serde(default)] u8);
    enum Old { A, B, C(u8), D }
    enum New { A { #[serde(default)] b: u8 }, B(#[serde(default)] u8, #[serde(default)] u8), C(u8, #[serde(default)] u8), D(Option<u8>) }
}

#[test]
fn a_type_of_any_shape_can_gain_a_field_with_a_default() {
    #[track_caller]
    fn assert_grows<A: Value + Clone, B: Value + Debug + PartialEq>(
        old: A,
        new: B,
        in_version_1: bool,
    ) {
        let (mut app, saved) = (
            app_of::<B>(),
            save(&mut app_of::<A>(), old.clone()).unwrap(),
        );
        for saved in [saved]
            .into_iter()
            .chain(in_version_1.then(|| as_version_1(&old)))
        {
            assert_eq!(load::<B>(&mut app, &saved).as_ref(), Some(&new));
        }
    }

    assert_grows(Unit, Named { b: 0 }, true);
    assert_grows(Unit, Defaulted(0), false);
    assert_grows(One(5u8), Two(5u8, 0), true);
    assert_grows(One(vec![1u8, 2]), Two(vec![1u8, 2], 0), true);
    assert_grows(One(None::<u8>), Two(None::<u8>, 0), true);
    let new = [New::A { b: 0 }, New::B(0, 0), New::C(4, 0), New::D(None)];
    assert_grows(One([Old::A, Old::B, Old::C(4), Old::D]), One(new), true);
}

#[test]
fn a_migration_comes_before_defaults_and_no_field_is_dropped() {
    let saved = save(&mut app_of::<Unit>(), Unit).unwrap();
    let mut app = app_of::<Named>();
    app.migrate_recorded("it", |Unit| Named { b: 9 });
    assert_eq!(load(&mut app, &saved), Some(Named { b: 9 }));

    let saved = save(&mut app_of::<New>(), New::A { b: 1 }).unwrap();
    assert_eq!(load::<Old>(&mut app_of::<Old>(), &saved), None);
    let saved = save(&mut app_of::<Two<u8>>(), Two(1u8, 2)).unwrap();
    assert_eq!(load::<One<u8>>(&mut app_of::<One<u8>>(), &saved), None);
}
