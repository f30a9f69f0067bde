//! What a headless run measures and prints.

use std::{
    collections::VecDeque,
    fmt::{self, Display, Formatter},
    ops::Range,
    time::Duration,
};

use bevy::ecs::entity::EntityHashMap;
use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;
use bevy_replicon::{prelude::AuthorizedClient, shared::server_entity_map::ServerEntityMap};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Conditioner, Link},
};

use super::peer::STEPS_PER_SECOND;

/// A body slower than this, in metres a second, does not count as moving.
const MOVING: f32 = 0.1;
/// The ticks around a sighting that count as its path, as in the benchmark.
const PATH: Range<f64> = -30.0..15.0;

pub struct Report {
    link: Link,
    elapsed: Duration,
    round_trip: Duration,
    /// Down and up: counted on the wire if the server ran in this process, and otherwise by the `Conditioner`.
    pub bytes: [u64; 2],
    /// Actor states that came in snapshots, so not counting those that actors spawned with.
    pub states: u64,
    pub client_actors: usize,
    /// Known only if the server ran in this process, as are the errors.
    pub server_actors: Option<usize>,
    pub moving: Errors,
    pub sleeping: Errors,
    /// Other players' characters, while they move.
    pub characters: Errors,
    /// Those of them that are drawn behind the server, since they are out of the player's reach.
    pub far_characters: Errors,
    /// How far all of them are drawn from the nearest point of their true path, whatever the time.
    pub off_path: Errors,
    /// Connections to the server.
    pub clients: usize,
    /// What the client drew ahead of the server waits here for the server to reach that moment.
    sightings: Vec<Sighting>,
    /// Sightings of characters wait here for the path that follows them.
    walkers: Vec<Sighting>,
    /// The server's recent frames, for what the client draws behind it.
    frames: VecDeque<(f64, EntityHashMap<Truth>)>,
}

/// Where the client drew one of the server's actors, and at what time, in ticks.
struct Sighting {
    ticks: f64,
    actor: Entity,
    place: Vec3,
    /// Whether the server had not reached that time yet.
    is_guess: bool,
}

/// An actor as the server drew it.
struct Truth {
    place: Vec3,
    velocity: Vec3,
    sleeps: bool,
    walks: bool,
}

impl Report {
    pub fn new(link: Link) -> Self {
        Self {
            link,
            elapsed: Duration::ZERO,
            round_trip: Duration::ZERO,
            bytes: [0; 2],
            states: 0,
            client_actors: 0,
            server_actors: None,
            moving: default(),
            sleeping: default(),
            characters: default(),
            far_characters: default(),
            off_path: default(),
            clients: 0,
            sightings: default(),
            walkers: default(),
            frames: default(),
        }
    }

    /// Takes the client's totals so far.
    pub fn read_client(&mut self, client: &mut World) {
        self.client_actors = count_actors(client);
        self.elapsed = client.resource::<Time<Real>>().elapsed();
        let stats = client.resource::<SnapshotStats>();
        self.round_trip = stats.round_trip;
        self.states = stats.records;
        let conditioner = client.resource::<Conditioner>();
        self.bytes = [conditioner.received().bytes, conditioner.sent().bytes];
    }

    /// Measures how far the client draws each actor from where the server does on the same tick.
    pub fn compare(&mut self, server: &mut World, client: &mut World) {
        self.server_actors = Some(count_actors(server));
        self.clients = server.query::<&AuthorizedClient>().iter(server).count();
        let Ok((now, truth)) = server.run_system_cached(read_truth) else {
            return;
        };
        let sightings = client.run_system_cached_with(look, now);
        self.sightings.extend(sightings.into_iter().flatten());
        self.frames
            .retain(|(then, _)| now - then < STEPS_PER_SECOND);
        self.frames.push_back((now, truth));
        for seen in self.sightings.extract_if(.., |seen| seen.ticks < now + 0.5) {
            let frame = self.frames.iter().find(|(then, _)| seen.ticks < then + 0.5);
            let Some((then, truth)) =
                frame.and_then(|(then, all)| Some((then, all.get(&seen.actor)?)))
            else {
                continue;
            };
            // The two peers' frames fall at different points of a step.
            let apart = ((seen.ticks - then).max(-1.0) / STEPS_PER_SECOND) as f32;
            let error = seen.place.distance(truth.place + truth.velocity * apart);
            match truth.velocity.length() > MOVING {
                _ if truth.sleeps => self.sleeping.add(error),
                true if truth.walks => {
                    self.characters.add(error);
                    if !seen.is_guess {
                        self.far_characters.add(error);
                    }
                }
                true => self.moving.add(error),
                false => {}
            }
            self.walkers.extend(truth.walks.then_some(seen));
        }
        for seen in self
            .walkers
            .extract_if(.., |seen| seen.ticks + PATH.end < now)
        {
            let near = self
                .frames
                .iter()
                .filter(|(then, _)| PATH.contains(&(then - seen.ticks)));
            let path =
                Vec::from_iter(near.filter_map(|(_, all)| Some(all.get(&seen.actor)?.place)));
            off_path(seen.place, &path)
                .into_iter()
                .for_each(|off| self.off_path.add(off));
        }
    }

    /// Fails if the run showed nothing.
    pub fn checked(self) -> Result<Self, String> {
        if self.client_actors > 0 {
            return Ok(self);
        }
        Err("nothing replicated; check the scene and the link, or allow more --seconds".into())
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "actors     {} on the client", self.client_actors)?;
        if let Some(actors) = self.server_actors {
            write!(f, ", {actors} on the server; {} connected", self.clients)?;
        }
        writeln!(f, "; {} states received", self.states)?;
        writeln!(
            f,
            "link       {}; round trip {} ms",
            describe(self.link),
            self.round_trip.as_millis()
        )?;
        writeln!(
            f,
            "bandwidth  {:.1} kbit/s down, {:.1} kbit/s up, with every header and acknowledgement",
            kbit_per_second(self.bytes[0], self.elapsed),
            kbit_per_second(self.bytes[1], self.elapsed)
        )?;
        if self.server_actors.is_some() {
            writeln!(f, "error      moving bodies: {}", self.moving)?;
            writeln!(f, "           sleeping bodies: {}", self.sleeping)?;
            writeln!(f, "           other players: {}", self.characters)?;
            writeln!(f, "           those out of reach: {}", self.far_characters)?;
            writeln!(f, "off path   other players: {}", self.off_path)?;
        }
        Ok(())
    }
}

/// The distance from `place` to the line through these points.
fn off_path(place: Vec3, path: &[Vec3]) -> Option<f32> {
    let stretches = path.windows(2).map(|ends| {
        let along =
            (place - ends[0]).dot(ends[1] - ends[0]) / ends[0].distance_squared(ends[1]).max(1e-9);
        place.distance(ends[0].lerp(ends[1], along.clamp(0.0, 1.0)))
    });
    stretches.reduce(f32::min)
}

fn kbit_per_second(bytes: u64, time: Duration) -> f64 {
    bytes as f64 * 8.0 / 1000.0 / time.as_secs_f64().max(f64::EPSILON)
}

fn describe(link: Link) -> String {
    format!(
        "{}-{} ms, {:.0}% loss",
        link.delay.as_millis(),
        (link.delay + link.jitter).as_millis(),
        link.loss * 100.0
    )
}

fn ticks(time: TickTime) -> f64 {
    f64::from(time.tick.since(default())) + f64::from(time.fraction)
}

fn look(
    In(now): In<f64>,
    copies: Query<(Entity, &DrawnPose), Without<LocallyControlled>>,
    map: Res<ServerEntityMap>,
    time: DrawnTime,
) -> Vec<Sighting> {
    let sight = |(copy, drawn): (Entity, &DrawnPose)| {
        Some(Sighting {
            ticks: ticks(time.of(copy)),
            actor: *map.to_server().get(&copy)?,
            place: drawn.translation,
            is_guess: ticks(time.of(copy)) > now,
        })
    };
    copies.iter().filter_map(sight).collect()
}

fn read_truth(
    bodies: Query<(
        Entity,
        &RigidBody,
        &DrawnPose,
        &ReplicatedMovement,
        Has<Character>,
    )>,
    time: DrawnTime,
) -> (f64, EntityHashMap<Truth>) {
    let mut all = EntityHashMap::new();
    // A carried body's velocity is relative.
    for (actor, &body, drawn, movement, walks) in
        bodies.iter().filter(|body| body.3.frame.is_none())
    {
        let sleeps = body == RigidBody::Dynamic && movement.asleep;
        all.insert(
            actor,
            Truth {
                place: drawn.translation,
                velocity: movement.linear_velocity,
                sleeps,
                walks,
            },
        );
    }
    (ticks(time.of(Entity::PLACEHOLDER)), all)
}

fn count_actors(world: &mut World) -> usize {
    world.query::<&NetActor>().iter(world).count()
}

/// Distances, counted by the millimetre so that a long run needs no more memory than a short one.
#[derive(Default)]
pub struct Errors {
    counts: Vec<u64>,
    samples: u64,
    sum: f64,
}

impl Errors {
    /// Anything further shares the last count.
    const MAX_MILLIMETRES: usize = 100_000;

    fn add(&mut self, metres: f32) {
        let index = ((metres * 1000.0).round() as usize).min(Self::MAX_MILLIMETRES);
        self.counts.resize(self.counts.len().max(index + 1), 0);
        self.counts[index] += 1;
        self.samples += 1;
        self.sum += f64::from(metres);
    }

    /// The distance in metres that `share` of the samples do not exceed, if there are any.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut seen = 0;
        let index = self.counts.iter().position(|count| {
            seen += count;
            seen as f64 >= share * self.samples as f64
        })?;
        Some(index as f64 / 1000.0)
    }
}

impl Display for Errors {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Some((median, worst)) = self.quantile(0.5).zip(self.quantile(0.99)) else {
            return write!(f, "none seen");
        };
        write!(
            f,
            "mean {:.1} cm, median {:.1} cm, 99th percentile {:.1} cm",
            100.0 * self.sum / self.samples as f64,
            100.0 * median,
            100.0 * worst
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_is_only_late_is_on_its_path() {
        let path = [Vec3::ZERO, Vec3::X, vec3(1.0, 0.0, 2.0)];
        assert_eq!(off_path(Vec3::X / 2.0, &path), Some(0.0));
        assert_eq!(off_path(vec3(1.5, 0.0, 1.0), &path), Some(0.5));
    }

    #[test]
    fn errors_are_summarised_in_centimetres() {
        let mut errors = Errors::default();
        assert_eq!(errors.to_string(), "none seen");

        for metres in [0.01, 0.02, 0.09] {
            errors.add(metres);
        }
        assert_eq!(
            errors.to_string(),
            "mean 4.0 cm, median 2.0 cm, 99th percentile 9.0 cm"
        );
    }
}
