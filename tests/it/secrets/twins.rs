//! Two matches with the same entities, which differ only in what the first client may not know, send
//! it the same bytes. `TWIN_SEEDS=0..300` runs more than the usual few.

use std::{cell::RefCell, rc::Rc};

use bevy_replicon::bytes::Bytes;
use fastrand::Rng;

use super::*;

const SUBJECTS: usize = 9;

/// Why the first client may not know where a subject is.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Cover {
    Far,
    Hidden,
    Fog,
    FirstOnly,
}

struct Subject {
    actor: Entity,
    /// An actor that it carries.
    rifle: Entity,
    /// It keeps to this X, so that no two subjects ever touch.
    lane: f32,
    /// Whether it is kept on clients, or is the level's, so that range does not hide its components.
    is_public: bool,
    /// Whether a joint ties it to a far body. Either then brings the other into range.
    is_jointed: bool,
    cover: Option<Cover>,
    /// Whether a filter hides its `Health` and `Ammo`.
    is_private: bool,
}

struct Match {
    game: Game,
    /// The same in both matches.
    script: Rng,
    secret: Rng,
    subjects: Vec<Subject>,
    player: Option<Entity>,
    car: Entity,
    /// The channel and bytes of each message to the first client.
    sent: Rc<RefCell<Vec<(usize, Bytes)>>>,
}

#[derive(Message, Serialize, Deserialize)]
struct Chatter;

/// Renet acknowledges to every client when it sends to any, which `docs/security.md` lists. Talk to the rival on every
/// frame keeps that the same in both matches.
fn chatter(
    rival: Query<Entity, (With<AuthorizedClient>, With<Hidden>)>,
    mut messages: MessageWriter<ToClients<Chatter>>,
) {
    messages.write_batch(rival.iter().map(|rival| ToClients {
        targets: SendTargets::Single(rival.into()),
        message: Chatter,
    }));
}

impl Match {
    fn new(seed: u64, secret: u64, large: LargeServerSettings) -> Self {
        let link = [Link::TYPICAL, Link::BAD][seed as usize % 2];
        let mut game = Game::with(link, move |app, _| {
            add_secrets(app);
            app.insert_resource(large)
                .add_server_message::<Chatter>(Channel::Unreliable)
                .make_message_independent::<Chatter>()
                .add_systems(Update, chatter);
            if seed & 2 != 0 {
                app.replicate::<ChildOf>();
            }
        });
        let sent = game.overhear();
        game.add_client();
        game.run(1.0);
        game.clear(1, (Hidden, Fog, FirstOnly, Private, Stale));
        game.clear(1, ActorOverride(RelevancySettings::EVERYTHING));
        let owner = game.player_at(RIVAL);
        let car = game.spawn_with(Prop::Crate, vec3(0.0, 0.5, 40.0), (Engine, Order(0), owner));
        let mut twin = Self {
            game,
            script: Rng::with_seed(seed),
            secret: Rng::with_seed(secret),
            subjects: Vec::new(),
            player: None,
            car,
            sent,
        };
        (0..SUBJECTS).for_each(|index| twin.add_subject(index));
        twin.game.run(1.0);
        twin
    }

    fn add_subject(&mut self, index: usize) {
        let (game, lane) = (&mut self.game, index as f32 * 4.0 - 18.0);
        let at = vec3(lane, 1.0, 0.0);
        let kind = self.script.u8(0..4);
        let prop = [Prop::Marker, Prop::Marker, Prop::Crate, Prop::Balloon][usize::from(kind)];
        let actor = game.spawn(prop, at);
        if kind == 1 {
            game.actor_mut(SERVER, actor)
                .insert((Character::default(), CharacterEvents));
        }
        let is_jointed = prop == Prop::Balloon;
        if is_jointed {
            let weight = game.spawn_with(
                Prop::Balloon,
                at + vec3(0.0, 9.0, 900.0),
                Sleeping::disabled(),
            );
            let rope = ImpulseJoint::new(weight, RopeJointBuilder::new(9000.0));
            game.actor_mut(SERVER, actor).insert(rope);
        }
        let role = self.script.u8(0..4);
        if role == 0 {
            game.actor_mut(SERVER, actor).insert(KeepOnClients);
        } else if role == 1 {
            game.actor_mut(SERVER, actor).insert(Signature::from(index));
            let own = (NetActor::default(), Signature::from(index));
            game.client(0).world_mut().spawn(own);
        }
        let rifle = game.spawn(Prop::Marker, at);
        game.actor_mut(SERVER, rifle)
            .attach(actor, AttachPose::Snap);
        self.subjects.push(Subject {
            actor,
            rifle,
            lane,
            is_public: role < 2,
            is_jointed,
            cover: None,
            is_private: false,
        });
    }

    /// Draws from both sources, so that they stay in step, and returns the secret's number or the
    /// script's.
    fn draw(&mut self, is_secret: bool) -> f32 {
        [self.script.f32(), self.secret.f32()][usize::from(is_secret)]
    }

    /// Teleports a subject to a place that its cover allows, from where it fires.
    fn place(&mut self, index: usize) {
        let Subject {
            actor,
            rifle,
            lane,
            cover,
            ..
        } = self.subjects[index];
        let [distance, height, speed] = [(); 3].map(|()| self.draw(cover.is_some()));
        let z = match cover {
            None => -20.0 * distance,
            Some(Cover::Far) => -400.0 - 300.0 * distance,
            Some(_) => -300.0 * distance,
        };
        let at = vec3(lane, 1.0 + height, z);
        let mut subject = self.game.put(actor, at);
        subject.announce(Shot(at));
        if subject.get() == Some(&RigidBody::Dynamic) {
            subject.insert(Velocity::linear(Vec3::Z * speed));
        }
        if subject.contains::<Character>() {
            subject.insert((CharacterMotion::default(), CharacterInput::default()));
        }
        self.game.actor_mut(SERVER, rifle).announce(Shot(at));
    }

    /// Gives a subject and its rifle new values. `may_be_secret` is false ahead of a revelation.
    fn arm(&mut self, index: usize, may_be_secret: bool) {
        let Subject {
            actor,
            rifle,
            cover,
            is_public,
            is_private,
            ..
        } = self.subjects[index];
        let is_covered = cover.is_some();
        let hides_components = is_covered && (!is_public || cover != Some(Cover::Far));
        let mut number = |is_secret| (self.draw(is_secret) * 3.0) as u8;
        let own = (
            Health(number(may_be_secret && (hides_components || is_private))),
            Ammo(number(may_be_secret && (is_covered || is_private))),
            Gold(number(true)),
        );
        let carried = [(); 2].map(|()| number(may_be_secret && is_covered));
        self.game.actor_mut(SERVER, actor).insert(own);
        (self.game.actor_mut(SERVER, rifle)).insert((Health(carried[0]), Ammo(carried[1])));
    }

    /// Makes a subject's values the same in both matches, and lets a send tick pass.
    fn declassify(&mut self, index: usize) {
        self.arm(index, false);
        self.game.run(0.1);
    }

    fn set_cover(&mut self, index: usize, cover: Option<Cover>) {
        let Subject { actor, lane, .. } = self.subjects[index];
        // A character that is shown again announces any change from the mode that it had.
        if self.subjects[index].cover.is_some()
            && self.game.world(SERVER).get::<Character>(actor).is_some()
        {
            self.game.put(actor, vec3(lane, 9.0, -500.0));
        }
        self.declassify(index);
        let subject = &mut self.subjects[index];
        subject.cover = cover.filter(|&cover| cover != Cover::Far || !subject.is_jointed);
        let mut actor = self.game.actor_mut(SERVER, subject.actor);
        actor.remove::<(Hidden, Fog, FirstOnly)>();
        match subject.cover {
            Some(Cover::Hidden) => _ = actor.insert(Hidden),
            Some(Cover::Fog) => _ = actor.insert(Fog),
            Some(Cover::FirstOnly) => _ = actor.insert(FirstOnly),
            Some(Cover::Far) | None => {}
        }
        self.place(index);
        self.arm(index, true);
    }

    fn toggle_privacy(&mut self, index: usize) {
        self.declassify(index);
        let (subject, choice) = (&mut self.subjects[index], self.script.u8(0..3));
        subject.is_private ^= true;
        let mut actor = self.game.actor_mut(SERVER, subject.actor);
        match (subject.is_private, choice) {
            (false, _) => actor.remove::<(Private, Stale, Outline)>(),
            (true, 0) => actor.insert(Private),
            (true, 1) => actor.insert(Stale),
            (true, _) => actor.insert(Outline),
        };
        self.arm(index, true);
    }

    fn toggle_pool(&mut self, index: usize) {
        let mut actor = self.game.actor_mut(SERVER, self.subjects[index].actor);
        if actor.contains::<Disabled>() {
            actor.remove::<Disabled>();
            self.place(index);
        } else {
            actor.insert(Disabled);
        }
    }

    fn toggle_life(&mut self) {
        if let Some(player) = self.player.take() {
            return self.game.actor_mut(SERVER, player).despawn();
        }
        let player = (Character::default(), self.game.player_at(CLIENT));
        self.player = Some(
            self.game
                .spawn_with(Prop::Marker, vec3(0.0, STANDING, 20.0), player),
        );
    }

    fn rejoin(&mut self) {
        // A joining client may have the first state of what is always present.
        for index in 0..SUBJECTS {
            if self.subjects[index].cover == Some(Cover::FirstOnly) {
                self.set_cover(index, Some(Cover::Fog));
            }
        }
        if self.player.is_some() {
            self.toggle_life();
        }
        self.game.disconnect(0);
        self.game.run(0.1);
        self.game.connect(0);
        self.game.run(0.6);
    }

    fn act(&mut self) {
        let index = self.script.usize(..SUBJECTS);
        let actor = self.subjects[index].actor;
        let covers = [
            Cover::Far,
            Cover::Far,
            Cover::Hidden,
            Cover::Fog,
            Cover::FirstOnly,
        ];
        match self.script.u8(0..24) {
            0..=4 => {
                let cover = self.script.choice(covers);
                self.set_cover(index, cover);
            }
            5 | 6 => self.set_cover(index, None),
            7..=10 => self.place(index),
            11..=13 => self.arm(index, true),
            14 | 15 => self.toggle_privacy(index),
            16 => self.toggle_pool(index),
            17 => self.toggle_life(),
            18 => self.game.tell_of_kill(actor),
            19 => _ = self.game.actor_mut(SERVER, self.car).insert(Target(actor)),
            20 if self.script.bool() => self.rejoin(),
            _ => {
                let (order, gold) = (Order(self.secret.u8(..)), Gold(self.secret.u8(..3)));
                self.game.actor_mut(SERVER, self.car).insert(gold);
                self.game.actor_mut(RIVAL, self.car).insert(order);
            }
        }
        self.game.run(self.script.f32().powi(2) * 0.3);
    }

    fn places(&self) -> Vec<Vec3> {
        let places = self
            .subjects
            .iter()
            .map(|subject| self.game.position(subject.actor));
        places.collect()
    }
}

/// Returns the first difference in what the client was sent.
fn compare(seed: u64, large: LargeServerSettings) -> Option<String> {
    let mut twins = [0, 1].map(|secret| Match::new(seed, seed * 2 + secret, large));
    let mut have_differed = false;
    for action in 0..120 {
        twins.iter_mut().for_each(Match::act);
        have_differed |= twins[0].places() != twins[1].places();
        let [a, b] = twins.each_ref().map(|twin| twin.sent.take());
        if let Some(at) = (0..a.len().max(b.len())).find(|&at| a.get(at) != b.get(at)) {
            let (a, b) = (a.get(at), b.get(at));
            return Some(format!("seed {seed}, action {action}: {a:?} and {b:?}"));
        }
    }
    assert!(have_differed && twins[0].game.downstream(0).bytes > 20_000);
    None
}

#[test]
fn matches_that_differ_only_in_secrets_send_a_client_the_same_bytes() {
    assert_no_leaks(default());
}

#[test]
fn on_a_large_server_too_such_matches_send_the_same_bytes() {
    assert_no_leaks(LargeServerSettings::ENABLED);
}

fn assert_no_leaks(large: LargeServerSettings) {
    let leaks = each_seed(seeds_from("TWIN_SEEDS", 0..12), |seed| compare(seed, large));
    let leaks = Vec::from_iter(leaks.into_iter().flatten());
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}
