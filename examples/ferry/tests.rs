//! Crossings in virtual time, with a client at each end of the pole.

use bevy::prelude::*;
use bevy_replicon_actors::grab::{GrabInput, Grip};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet},
};

use crate::{
    Ferry,
    cargo::{CRATE, Crate, GRIP, HANDLES, Load},
    common::{
        Game,
        harness::{self, PEERS, actor_of, all, give, on, on_each_link, wait},
        players,
    },
    sailor::Orders,
    ship::Ship,
};

on_each_link!(
    a_loose_crate_drifts_under_2_cm_against_the_servers,
    the_carried_crate_stays_within_5_cm_of_both_grips,
    either_player_may_let_go,
    either_player_may_disconnect,
    bots_deliver_the_load_from_two_clients,
);

struct Crossing {
    net: TestNet,
    ship: Entity,
    load: Entity,
    sailors: [Entity; 2],
}

impl Crossing {
    fn new(link: Link) -> Self {
        let mut net = harness::play::<Ferry>(Ferry::CONFIG, link, 2);
        wait(&mut net, 1.0);
        Self {
            ship: all::<Ship>(net.server())[0],
            load: all::<Load>(net.server())[0],
            sailors: [0, 1].map(|client| actor_of(&mut net, client)),
            net,
        }
    }

    /// Both have taken hold, and every peer has heard.
    fn carrying(link: Link) -> Self {
        let mut crossing = Self::new(link);
        for client in 0..2 {
            give::<GrabInput>(&mut crossing.net, client, |hands| hands.take = true);
        }
        wait(&mut crossing.net, 1.5);
        for peer in PEERS {
            assert_eq!(crossing.holders(peer), 2);
            assert!(crossing.place(peer, crossing.load).y > CRATE / 2.0 + 0.2);
        }
        crossing
    }

    fn drawn(&self, peer: Peer, actor: Entity) -> Transform {
        let drawn = on::<DrawnPose>(&self.net, peer, actor);
        Transform::from_translation(drawn.translation).with_rotation(drawn.rotation)
    }

    /// Where on the deck a peer draws an actor.
    fn place(&self, peer: Peer, actor: Entity) -> Vec3 {
        let ship = self.drawn(peer, self.ship);
        ship.rotation.inverse() * (self.drawn(peer, actor).translation - ship.translation)
    }

    fn holders(&mut self, peer: Peer) -> usize {
        let world = self.net.app(peer).world_mut();
        world
            .query::<&Grip>()
            .iter(world)
            .filter_map(Grip::held)
            .count()
    }

    /// Has a client walk this way, in the deck's axes.
    fn walk(&mut self, client: usize, way: Vec3) {
        let way = self.drawn(Peer::Client(client), self.ship).rotation * way;
        give::<Orders>(&mut self.net, client, |orders| orders.walk(way));
    }

    /// Lets time pass, and checks on every frame that these sailors have the load in their grip,
    /// both as it is simulated and as it is drawn.
    #[track_caller]
    fn hold_on(&mut self, seconds: f32, peers: &[Peer], holders: &[usize]) {
        for frame in 0..(seconds * 60.0) as u32 {
            self.net.step();
            for (&peer, &holder) in peers
                .iter()
                .flat_map(|p| holders.iter().map(move |h| (p, h)))
            {
                let actors = [self.load, self.sailors[holder]];
                let handle = HANDLES[on::<Grip>(&self.net, peer, actors[1]).handle().unwrap()];
                let simulated = actors.map(|actor| *on::<Transform>(&self.net, peer, actor));
                let drawn = actors.map(|actor| self.drawn(peer, actor));
                let gaps = [simulated, drawn]
                    .map(|[load, sailor]| (load * handle).distance(sailor * GRIP));
                assert!(
                    gaps.iter().all(|&gap| gap < 0.05),
                    "{gaps:?} m from grip {holder} on {peer:?}, frame {frame}"
                );
            }
        }
    }

    /// Checks that one sailor is left with the load, and can drag it.
    #[track_caller]
    fn assert_left_to(&mut self, holder: usize, peers: &[Peer]) {
        self.hold_on(2.0, peers, &[holder]);
        let start = self.place(Peer::Server, self.load);
        assert!(start.y < CRATE / 2.0 + 0.15, "still aloft at {start}");

        self.walk(holder, Vec3::NEG_Z);
        self.hold_on(2.0, peers, &[holder]);
        self.walk(holder, Vec3::ZERO);
        self.hold_on(2.0, peers, &[holder]);

        let end = self.place(Peer::Server, self.load);
        assert!(end.z < start.z - 2.0, "dragged from {start} to {end}");
        for &peer in peers {
            assert_eq!(self.holders(peer), 1);
            let seen = self.place(peer, self.load);
            assert!(seen.distance(end) < 0.05, "{peer:?} sees {end} at {seen}");
        }
        harness::assert_no_problems(&self.net, peers);
    }
}

fn a_loose_crate_drifts_under_2_cm_against_the_servers(link: Link) {
    let mut crossing = Crossing::new(link);
    let crates = all::<Crate>(crossing.net.server());
    let start = crossing.drawn(Peer::Server, crossing.ship);
    let (mut sailed, mut rolled, mut last) = (0.0, 0.0_f32, start);

    for frame in 0..20 * 60 {
        crossing.net.step();
        for &cargo in &crates {
            let truth = crossing.place(Peer::Server, cargo);
            for peer in PEERS {
                let drift = crossing.place(peer, cargo).distance(truth);
                assert!(drift < 0.02, "{drift} m on {peer:?}, frame {frame}");
            }
        }
        let ship = crossing.drawn(Peer::Server, crossing.ship);
        sailed += ship.translation.distance(last.translation);
        rolled = rolled.max(ship.right().y);
        last = ship;
    }

    assert_eq!(crates.len(), 9);
    assert!((sailed - 200.0).abs() < 1.0, "{sailed} m");
    assert!(rolled > 0.06 && start.forward().angle_between(*last.forward()) > 2.0);
}

fn the_carried_crate_stays_within_5_cm_of_both_grips(link: Link) {
    let mut crossing = Crossing::carrying(link);
    let start = crossing.place(Peer::Server, crossing.load);

    // Together, pulling apart, wheeling round, and together again.
    for (ways, seconds) in [
        ([Vec3::NEG_Z, Vec3::NEG_Z], 2.0),
        ([Vec3::NEG_X, Vec3::X], 1.0),
        ([Vec3::NEG_Z, Vec3::Z], 0.5),
        ([Vec3::NEG_Z, Vec3::NEG_Z], 2.0),
    ] {
        crossing.walk(0, ways[0]);
        crossing.walk(1, ways[1]);
        crossing.hold_on(seconds, &PEERS, &[0, 1]);
    }
    give::<Orders>(&mut crossing.net, 0, |orders| orders.jump = true);
    crossing.walk(0, Vec3::ZERO);
    crossing.walk(1, Vec3::ZERO);
    // Clients run ahead of the server, so their places agree only once the load stops swinging.
    crossing.hold_on(9.0, &PEERS, &[0, 1]);

    let end = crossing.place(Peer::Server, crossing.load);
    assert!(end.z < start.z - 8.0, "carried from {start} to {end}");
    for peer in PEERS {
        let seen = crossing.place(peer, crossing.load);
        assert!(seen.distance(end) < 0.05, "{peer:?} sees {end} at {seen}");
    }
    harness::assert_no_problems(&crossing.net, &PEERS);
}

fn either_player_may_let_go(link: Link) {
    for (leaver, holder) in [(0, 1), (1, 0)] {
        let mut crossing = Crossing::carrying(link);

        give::<GrabInput>(&mut crossing.net, leaver, |hands| hands.release = true);

        crossing.assert_left_to(holder, &PEERS);
    }
}

fn either_player_may_disconnect(link: Link) {
    for (leaver, holder) in [(0, 1), (1, 0)] {
        let mut crossing = Crossing::carrying(link);

        crossing.net.disconnect(leaver);

        crossing.assert_left_to(holder, &[Peer::Server, Peer::Client(holder)]);
    }
}

fn bots_deliver_the_load_from_two_clients(link: Link) {
    let mut net = harness::play_with::<Ferry>(Ferry::CONFIG, link, 2, players::autopilot);
    let load = all::<Load>(net.server())[0];

    while on::<Load>(&net, Peer::Client(0), load).deliveries < 2 {
        assert!(net.now().as_secs() < 30, "it has not been there and back");
        net.step();
    }
    harness::assert_no_problems(&net, &PEERS);
}

#[test]
fn a_sailor_who_falls_overboard_is_put_back_on_deck() {
    let mut crossing = Crossing::new(Link::TYPICAL);
    let sailor = crossing.sailors[0];
    let berth = crossing.place(Peer::Server, sailor);
    let abeam = crossing.drawn(Peer::Server, crossing.ship) * vec3(9.0, 0.0, 0.0);

    let world = crossing.net.server().world_mut();
    world.entity_mut(sailor).teleport(abeam, Quat::IDENTITY);
    wait(&mut crossing.net, 0.7);
    assert!(crossing.place(Peer::Client(0), sailor).y < -1.0);
    wait(&mut crossing.net, 2.0);

    let back = crossing.place(Peer::Client(0), sailor);
    assert!(back.distance(berth) < 0.5, "{back}");
}

#[test]
fn a_recording_of_it_plays_back() {
    crate::common::harness::assert_plays_back::<crate::Ferry>();
}

#[test]
fn bots_on_a_bad_link_get_no_message() {
    crate::common::harness::assert_bots_get_no_message::<crate::Ferry>();
}
