//! A record: one actor's state in a snapshot, delta-encoded against what a baseline predicts.
//!
//! A record parses without its baseline, so one for an unknown actor can be skipped.

use std::{sync::Arc, time::Duration};

use bevy::math::{DVec3, IVec3, Vec3};

use super::bits::{BitReader, BitWriter, Decoded, Malformed};
use super::extra_values::{ExtraValues, ValueChanges};
use super::id::ActorId;
use super::rounding::{self, Centre, Grid, SmallestThree, StepSize, Xyzw};
use super::state::{End, HUNDREDTHS, MAX_SOCKET, Meta, Mode, Packed};
use crate::core::{motion::precision::Precision, time::clock::Tick};

/// How many states of an actor a client keeps. A baseline is among the latest of them.
pub(crate) const KEPT_STATES: usize = 32;

/// The greatest age, in ticks, that a record can give for a teleport or a change of attachment.
const MAX_LEAP_AGE: i32 = 31;
/// That age and the `Mode` are sent as one number, `mode + age * MODE_CODES`, so that an age of zero costs no bits.
const MODE_CODES: u32 = 8;
/// Rapier's default gravity, in [`HUNDREDTHS`]. It takes one bit, and not five bytes of every body's spawn.
const USUAL_GRAVITY: IVec3 = IVec3::new(0, -981, 0);

/// Writes `state` into a message stamped `now`. Without a baseline the record stands alone.
pub(crate) fn write(
    out: &mut BitWriter,
    state: &Packed,
    baseline: Option<&Packed>,
    now: Tick,
    step: Duration,
) {
    let blank = Packed::default();
    let age = baseline.map_or(0, |baseline| state.tick.since(baseline.tick).max(0));
    let baseline = baseline.filter(|_| age > 0).unwrap_or(&blank);
    out.number(age as u32, 3);
    out.flag(state.falling);
    // One bit covers the usual case: a state of this very tick, awake, with nothing else new.
    let (new_meta, new_extra) = (state.meta != baseline.meta, state.extra != baseline.extra);
    if out.flag(state.tick != now || state.asleep || new_meta || new_extra) {
        out.number(now.since(state.tick) as u32, 0);
        out.flag(state.asleep);
        if out.flag(new_meta) {
            let leap =
                (state.leapt_at).filter(|_| age > 0 && state.meta.has_leapt_since(&baseline.meta));
            let leap_age = leap.map_or(0, |tick| state.tick.since(tick).clamp(0, MAX_LEAP_AGE));
            write_meta(out, &state.meta, &baseline.meta, leap_age as u32);
        }
        if out.flag(new_extra) {
            state.extra.write_changes(out, &baseline.extra);
        }
    }

    let predicted = Prediction::new(baseline, &state.meta, age as u32, step, state.falling);
    if !state.asleep {
        out.vector(state.linear.wrapping_sub(predicted.linear()));
        out.vector(state.angular.wrapping_sub(predicted.angular()));
    }
    out.vector(
        state
            .location
            .wrapping_sub(predicted.location(state.linear, state.rotation)),
    );
    let (largest, turned) = (state.rotation.largest, predicted.rotation(state.angular));
    if out.flag(largest != rounding::largest_of(turned)) {
        out.bits(largest.into(), 2);
    }
    let expected = SmallestThree::without(largest, turned, state.meta.grid.rotation_bits);
    out.vector(state.rotation.rest.wrapping_sub(expected.rest));
}

/// A parsed record, not yet added to its baseline.
#[derive(Debug, Default)]
pub(crate) struct Record {
    pub tick: Tick,
    /// The record's length on the wire.
    pub bits: usize,
    baseline_age: u32,
    asleep: bool,
    falling: bool,
    meta: Option<Box<MetaChanges>>,
    extra: Option<ValueChanges>,
    linear: IVec3,
    angular: IVec3,
    location: IVec3,
    largest: Option<u8>,
    rotation: IVec3,
}

impl Record {
    pub fn read(input: &mut BitReader, now: Tick) -> Decoded<Self> {
        let start = input.bits_read();
        let mut record = Self {
            tick: now,
            baseline_age: input.number_to(3, i32::MAX as u32)?,
            falling: input.flag()?,
            ..Self::default()
        };
        if input.flag()? {
            record.tick = now - input.number(0)? as i32;
            record.asleep = input.flag()?;
            record.meta = input.option(MetaChanges::read)?.map(Box::new);
            record.extra =
                input.option(|input| ValueChanges::read(input, ExtraValues::MAX_BYTES))?;
        }
        if !record.asleep {
            record.linear = input.vector()?;
            record.angular = input.vector()?;
        }
        record.location = input.vector()?;
        record.largest = input.option(|input| Ok(input.bits(2)? as u8))?;
        record.rotation = input.vector()?;
        record.bits = input.bits_read() - start;
        Ok(record)
    }

    /// The tick of the state that this record needs, if any.
    pub fn baseline(&self) -> Option<Tick> {
        (self.baseline_age > 0).then(|| self.tick - self.baseline_age as i32)
    }

    /// Adds the deltas to the baseline's prediction, giving the full state.
    pub fn resolve(&self, baseline: Option<&Packed>, step: Duration) -> Packed {
        let blank = Packed::default();
        let baseline = baseline.unwrap_or(&blank);
        let meta = match &self.meta {
            Some(changes) => changes.applied_to(&baseline.meta),
            None => baseline.meta.clone(),
        };
        let predicted = Prediction::new(baseline, &meta, self.baseline_age, step, self.falling);
        let (linear, angular) = match self.asleep {
            true => (IVec3::ZERO, IVec3::ZERO),
            false => (
                self.linear.wrapping_add(predicted.linear()),
                self.angular.wrapping_add(predicted.angular()),
            ),
        };
        let turned = predicted.rotation(angular);
        let largest = self.largest.unwrap_or(rounding::largest_of(turned));
        let mut rotation = SmallestThree::without(largest, turned, meta.grid.rotation_bits);
        rotation.rest = rotation.rest.wrapping_add(self.rotation);

        Packed {
            tick: self.tick,
            leapt_at: (self.meta.as_ref().map(|changes| changes.leap_age))
                .filter(|&age| age > 0)
                .map(|age| self.tick - age),
            blocked_after: None,
            asleep: self.asleep,
            falling: self.falling,
            location: self
                .location
                .wrapping_add(predicted.location(linear, rotation)),
            rotation,
            linear,
            angular,
            extra: match &self.extra {
                Some(changes) => changes.applied_to(&baseline.extra),
                None => baseline.extra.clone(),
            },
            meta,
        }
    }
}

/// Predicts a later state from a baseline. Velocities are coded first, since they improve the
/// prediction of the pose.
struct Prediction {
    grid: Grid,
    seconds: f64,
    location: DVec3,
    rotation: Xyzw,
    linear: DVec3,
    angular: DVec3,
    gravity: DVec3,
    damping: DVec3,
    centre: Centre,
}

impl Prediction {
    /// The oldest baseline that is extrapolated. Beyond this, its velocities say nothing about where the body is.
    const MAX_SECONDS: f64 = 2.0;

    fn new(baseline: &Packed, meta: &Meta, age: u32, step: Duration, falling: bool) -> Self {
        let old = baseline.meta.grid;
        let seconds = f64::from(age) * step.as_micros() as f64 / 1e6;
        let useful = !baseline.asleep && seconds <= Self::MAX_SECONDS;
        Self {
            grid: meta.grid,
            seconds: if useful { seconds } else { 0.0 },
            location: baseline.exact_location(),
            rotation: baseline.rotation.parts(old.rotation_bits),
            linear: old.linear.unpack(baseline.linear),
            angular: old.angular.unpack(baseline.angular),
            gravity: HUNDREDTHS.unpack(meta.gravity) * f64::from(falling && baseline.falling),
            damping: HUNDREDTHS.unpack(meta.damping).max(DVec3::ZERO),
            centre: meta.centre,
        }
    }

    fn linear(&self) -> IVec3 {
        let undamped = self.linear + self.gravity * self.seconds;
        self.grid
            .linear
            .pack(undamped / (1.0 + self.damping.x * self.seconds))
    }

    fn angular(&self) -> IVec3 {
        self.grid
            .angular
            .pack(self.angular / (1.0 + self.damping.y * self.seconds))
    }

    fn location(&self, linear: IVec3, rotation: SmallestThree) -> IVec3 {
        let mean = (self.linear + self.grid.linear.unpack(linear)) / 2.0;
        let mut location = self.location + mean * self.seconds;
        // The origin swings round the centre of mass.
        if self.centre != Centre::default() && self.seconds > 0.0 {
            let arm = |rotation| rounding::applied(rotation, self.centre.unpack());
            location += arm(self.rotation) - arm(rotation.parts(self.grid.rotation_bits));
        }
        self.grid.location.pack(location)
    }

    fn rotation(&self, angular: IVec3) -> Xyzw {
        let mean = (self.angular + self.grid.angular.unpack(angular)) / 2.0;
        rounding::rotated(self.rotation, mean * self.seconds)
    }
}

fn write_meta(out: &mut BitWriter, meta: &Meta, old: &Meta, leap_age: u32) {
    if out.flag(meta.grid != old.grid) {
        for step in [meta.grid.location, meta.grid.linear, meta.grid.angular] {
            out.bits(step.0.into(), 4);
        }
        out.bits(
            (meta.grid.rotation_bits - Precision::ROTATION_BITS.start()).into(),
            4,
        );
    }
    out.number(meta.mode as u32 + leap_age * MODE_CODES, 0);
    out.number(meta.teleports.wrapping_sub(old.teleports).into(), 0);
    out.number(meta.controller, 0);
    if out.flag(meta.gone.is_some()) {
        out.flag(meta.gone == Some(End::Withdrawn));
    }
    out.flag(meta.frame.is_some());
    meta.frame.inspect(|frame| frame.write(out));
    if out.flag(meta.socket != old.socket) {
        out.blob(meta.socket.as_deref().unwrap_or("").as_bytes());
    }
    if out.flag(meta.scale != old.scale) {
        meta.scale
            .to_array()
            .into_iter()
            .for_each(|v| out.bits(v.to_bits(), 32));
    }
    if !out.flag(meta.gravity == USUAL_GRAVITY) {
        out.vector(meta.gravity.wrapping_sub(old.gravity));
    }
    out.vector(meta.damping.wrapping_sub(old.damping));
    if out.flag(meta.mass != old.mass) {
        out.number(meta.mass.into(), 9);
    }
    if out.flag(meta.centre != old.centre) {
        for code in meta.centre.0 {
            out.bits((code as u16).into(), 16);
        }
    }
    out.flag(meta.by_velocity);
    if out.flag(meta.lent) {
        out.flag(meta.refused);
    }
    out.flag(meta.moved_by_game);
}

#[derive(Debug)]
struct MetaChanges {
    grid: Option<Grid>,
    mode: Mode,
    leap_age: i32,
    teleports: u8,
    controller: u32,
    gone: Option<End>,
    frame: Option<ActorId>,
    socket: Option<Option<Arc<str>>>,
    scale: Option<Vec3>,
    /// `None` for [`USUAL_GRAVITY`].
    gravity: Option<IVec3>,
    damping: IVec3,
    mass: Option<u16>,
    centre: Option<Centre>,
    by_velocity: bool,
    /// `Meta::refused`, if the actor is lent.
    loan: Option<bool>,
    moved_by_game: bool,
}

impl MetaChanges {
    fn read(input: &mut BitReader) -> Decoded<Self> {
        let grid = input.option(read_grid)?;
        let code = input.number_to(0, (MAX_LEAP_AGE as u32 + 1) * MODE_CODES - 1)?;
        Ok(Self {
            grid,
            mode: *Mode::ALL
                .get((code % MODE_CODES) as usize)
                .ok_or(Malformed)?,
            leap_age: (code / MODE_CODES) as i32,
            teleports: input.number_to(0, u8::MAX.into())? as u8,
            controller: input.number(0)?,
            gone: input
                .option(|input| Ok([End::Despawned, End::Withdrawn][usize::from(input.flag()?)]))?,
            frame: input.option(ActorId::read)?,
            socket: input.option(|input| {
                let name = String::from_utf8(input.blob(MAX_SOCKET)?).map_err(|_| Malformed)?;
                Ok((!name.is_empty()).then(|| name.into()))
            })?,
            scale: input.option(|input| {
                let mut part = || input.bits(32).map(f32::from_bits);
                Some(Vec3::new(part()?, part()?, part()?))
                    .filter(|v| v.is_finite())
                    .ok_or(Malformed)
            })?,
            gravity: (!input.flag()?).then(|| input.vector()).transpose()?,
            damping: input.vector()?,
            mass: input.option(|input| Ok(input.number_to(9, u16::MAX.into())? as u16))?,
            centre: input.option(|input| {
                let mut code = || input.bits(16).map(|bits| bits as i16);
                Ok(Centre([code()?, code()?, code()?]))
            })?,
            by_velocity: input.flag()?,
            loan: input.option(BitReader::flag)?,
            moved_by_game: input.flag()?,
        })
    }

    fn applied_to(&self, old: &Meta) -> Meta {
        Meta {
            grid: self.grid.unwrap_or(old.grid),
            mode: self.mode,
            teleports: old.teleports.wrapping_add(self.teleports),
            controller: self.controller,
            gone: self.gone,
            frame: self.frame,
            socket: self.socket.as_ref().unwrap_or(&old.socket).clone(),
            scale: self.scale.unwrap_or(old.scale),
            gravity: (self.gravity)
                .map_or(USUAL_GRAVITY, |change| old.gravity.wrapping_add(change)),
            damping: old.damping.wrapping_add(self.damping),
            mass: self.mass.unwrap_or(old.mass),
            centre: self.centre.unwrap_or(old.centre),
            by_velocity: self.by_velocity,
            lent: self.loan.is_some(),
            refused: self.loan == Some(true),
            moved_by_game: self.moved_by_game,
        }
    }
}

fn read_grid(input: &mut BitReader) -> Decoded<Grid> {
    let mut step = || {
        let index = input.bits(4)? as u8;
        (usize::from(index) < StepSize::SIZES.len())
            .then_some(StepSize(index))
            .ok_or(Malformed)
    };
    Ok(Grid {
        location: step()?,
        linear: step()?,
        angular: step()?,
        rotation_bits: input.bits(4)? as u8 + Precision::ROTATION_BITS.start(),
    })
}
