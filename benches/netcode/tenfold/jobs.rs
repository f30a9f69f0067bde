//! The jobs that are timed: each public command and query, on many actors at once.

use std::{fs, hint::black_box, io, path::PathBuf, time::Duration};

use bevy::ecs::{entity_disabling::Disabled, system::RunSystemOnce};
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    grab::{Grab, GrabInput, Grabbable},
    prelude::*,
    recording::{Clip, InstantReplay, Playback, Recorder, SavedWorld, Viewpoints},
    vehicle::Vehicle,
    world_time::WorldTime,
};

use super::bench::{Bench, Build, Secret, Spark, actor, place};

/// The usual numbers of actors with no body, of bodies, and of actors with rules.
const PLAIN: usize = 1000;
const BODIES: usize = 200;
const DRIVEN: usize = 20;
/// Actors may be attached only 256 deep.
const CHAIN: usize = 25;
/// The size of a small group, such as a ragdoll.
const GROUP: usize = 10;
/// How often a query is asked, at either size.
const QUERIES: usize = 100;

type Action = fn(&mut Bench);

pub struct Job {
    pub name: &'static str,
    pub size: usize,
    /// The steps that lead up to the job. The client catches up after each.
    pub prepare: &'static [Action],
    pub run: Action,
}

const fn job(name: &'static str, size: usize, prepare: &'static [Action], run: Action) -> Job {
    Job {
        name,
        size,
        prepare,
        run,
    }
}

#[rustfmt::skip]
pub const ALL: &[Job] = &[
    job("Spawn", PLAIN, &[], plain),
    job("Spawn a level", PLAIN, &[], level),
    job("Despawn", PLAIN, &[plain], despawn),
    job("Despawn a level", PLAIN, &[level], despawn),
    job("Despawn the always relevant", PLAIN, &[always], despawn),
    job("Despawn bodies", BODIES, &[cubes], despawn),
    job("Remove `NetActor`", PLAIN, &[plain], Bench::remove::<NetActor>),
    job("Pool", PLAIN, &[plain], pool),
    job("Unpool", PLAIN, &[plain, pool], Bench::remove::<Disabled>),
    job("Pool bodies", BODIES, &[cubes], pool),
    job("Unpool bodies", BODIES, &[cubes, pool], Bench::remove::<Disabled>),
    job("Hide", PLAIN, &[plain], hide),
    job("Show", PLAIN, &[plain, hide], Bench::remove::<Secret>),
    job("Teleport", PLAIN, &[plain], |bench| teleport(bench, 10.0)),
    job("Teleport out of range", PLAIN, &[plain], |bench| teleport(bench, 400.0)),
    job("Teleport the kept", PLAIN, &[kept], |bench| teleport(bench, 400.0)),
    job("Announce on one", PLAIN, &[], announce_on_root),
    job("Announce on each", PLAIN, &[plain], announce),
    job("Attach", PLAIN, &[plain], attach),
    job("Attach bodies", BODIES, &[cubes], attach),
    job("Attach to one socket", BODIES, &[plain, sockets], |bench| seat(bench, |_| 0)),
    job("Attach to a socket each", BODIES, &[plain, sockets], |bench| seat(bench, |own| own)),
    job("Attach to a missing socket", BODIES, &[plain], |bench| seat(bench, |_| 0)),
    job("Detach", PLAIN, &[plain, attach], detach),
    job("Despawn the attached", PLAIN, &[plain, attach], despawn),
    job("Despawn their carrier", PLAIN, &[plain, attach], despawn_root),
    job("Pool their carrier", PLAIN, &[plain, attach], pool_root),
    job("Weld", BODIES, &[cubes], weld),
    job("Weld in short chains", BODIES, &[cubes], weld_chains),
    job("Weld in one chain", CHAIN, &[cubes], weld_chain),
    job("Weld beside joints", BODIES, &[cubes, join_groups, cubes], weld_newest),
    job("Unweld", BODIES, &[cubes, weld], unweld),
    job("Unweld short chains", BODIES, &[cubes, weld_chains], unweld),
    job("Unweld one chain", CHAIN, &[cubes, weld_chain], unweld),
    job("Move a weld", BODIES, &[cubes, weld], stir_root),
    job("Pool a weld", BODIES, &[cubes, weld], pool_root),
    job("Despawn the welded", BODIES, &[cubes, weld], despawn),
    job("Despawn a weld's root", BODIES, &[cubes, weld], despawn_root),
    job("Disable colliders", BODIES, &[parts], disable_colliders),
    job("Enable colliders", BODIES, &[parts, disable_colliders], Bench::remove::<ColliderDisabled>),
    job("Despawn colliders", BODIES, &[parts], despawn),
    job("Disable bodies", BODIES, &[cubes], disable_bodies),
    job("Enable bodies", BODIES, &[cubes, disable_bodies], Bench::remove::<RigidBodyDisabled>),
    job("Add joints", BODIES, &[cubes], join_groups),
    job("Add joints to one body", BODIES, &[cubes], join_root),
    job("Add joints in one chain", BODIES, &[cubes], join_chain),
    job("Remove joints", BODIES, &[cubes, join_groups], Bench::remove::<ImpulseJoint>),
    job("Despawn the jointed", BODIES, &[cubes, join_groups], despawn),
    job("`Bones` of each ragdoll", BODIES, &[cubes, join_groups], find_bones),
    job("`ActorOverride`", BODIES, &[cubes], override_correction),
    job("`ShiftOrigin`", PLAIN, &[plain], shift_origin),
    job("`WorldTime`", BODIES, &[cubes, stir], slow_down),
    job("`Rewind`", BODIES, &[cubes, stir], rewind),
    job("`Viewpoints`", BODIES, &[cubes, stir], viewpoints),
    job("`DrawnTime` of each", BODIES, &[cubes, stir], drawn_times),
    job("`ActorRanking`", BODIES, &[cubes, stir], rank),
    job("`PredictedSpawn`", BODIES, &[], predict_spawns),
    job("`ControlledBy`, of a few", BODIES, &[cubes, stir], control_few),
    job("`ClientAuthority`, of a few", BODIES, &[cubes, stir, control_few], lend),
    job("`ClientAuthority`, of a weld", BODIES, &[cubes, weld, control_root], lend),
    job("`Grab`", DRIVEN, &[holders], grab),
    job("`Vehicle`", DRIVEN, &[cubes], |bench| bench.insert(Vehicle::car(0.8, 0.8))),
    job("Save and restore", PLAIN, &[plain], save_and_restore),
    job("Save and restore welds", BODIES, &[cubes, weld], save_and_restore),
    job("Save and restore joints", BODIES, &[cubes, join_groups], save_and_restore),
    job("Save each of a few", PLAIN, &[plain], save_few),
    job("`Playback`", BODIES, &[cubes, stir, record_file], play),
    job("`Recorder`", BODIES, &[cubes, stir], record),
    job("`InstantReplay`", BODIES, &[cubes, keep_replay, stir], replay),
    job("Connect", PLAIN, &[plain, disconnect], |bench| bench.net.connect(0)),
    job("Disconnect", PLAIN, &[plain], disconnect),
];

fn plain(bench: &mut Bench) {
    bench.spawn(());
}

fn cubes(bench: &mut Bench) {
    let first = bench.all.len();
    for index in first..first + bench.size {
        let cube = bench
            .server()
            .spawn((Build::Cube, actor(place(index))))
            .id();
        bench.all.push(cube);
    }
}

fn always(bench: &mut Bench) {
    bench.spawn(NetActor {
        relevancy: Relevancy::Always,
        ..default()
    });
}

fn kept(bench: &mut Bench) {
    bench.spawn(KeepOnClients);
}

fn level(bench: &mut Bench) {
    for index in 0..bench.size {
        let own = || (actor(place(index)), Signature::from(index as u64));
        bench.client().spawn(own());
        let entity = bench.server().spawn(own()).id();
        bench.all.push(entity);
    }
}

fn parts(bench: &mut Bench) {
    let (build, world) = (Build::Parts(bench.size), bench.server());
    let body = world.spawn((build, actor(Vec3::ZERO))).id();
    world.flush();
    bench.all = world.get::<Children>(body).unwrap().to_vec();
}

fn sockets(bench: &mut Bench) {
    let build = Build::Sockets(bench.size);
    bench.root = bench.server().spawn((build, actor(Vec3::ZERO))).id();
}

/// Characters, each with a cube within its reach.
fn holders(bench: &mut Bench) {
    for index in 0..bench.size {
        let (at, world) = ((place(index) * 3.0).with_y(0.92), bench.server());
        world.spawn((Build::Cube, Grabbable::default(), actor(at - Vec3::Z * 1.5)));
        let holder = (Character::default(), Grab::default(), GrabInput::default());
        let holder = world.spawn((holder, actor(at))).id();
        bench.all.push(holder);
    }
}

fn grab(bench: &mut Bench) {
    bench.each(|holder, _| holder.get_mut::<GrabInput>().unwrap().take = true);
}

fn stir(bench: &mut Bench) {
    bench.insert(Velocity::linear(Vec3::Y));
}

fn stir_root(bench: &mut Bench) {
    bench.all = vec![bench.root];
    stir(bench);
}

fn despawn(bench: &mut Bench) {
    for entity in std::mem::take(&mut bench.all) {
        bench.server().despawn(entity);
    }
}

fn despawn_root(bench: &mut Bench) {
    let root = bench.root;
    bench.server().despawn(root);
}

fn pool(bench: &mut Bench) {
    bench.insert(Disabled);
}

fn pool_root(bench: &mut Bench) {
    let root = bench.root;
    bench.server().entity_mut(root).insert(Disabled);
}

fn hide(bench: &mut Bench) {
    bench.each(|actor, _| _ = actor.insert(Secret));
}

fn teleport(bench: &mut Bench, metres: f32) {
    bench.each(|actor, index| _ = actor.teleport(place(index) + Vec3::X * metres, Quat::IDENTITY));
}

fn announce(bench: &mut Bench) {
    bench.each(|actor, _| _ = actor.announce(Spark));
}

fn announce_on_root(bench: &mut Bench) {
    bench.all = vec![bench.root; bench.size];
    announce(bench);
}

fn attach(bench: &mut Bench) {
    let root = bench.root;
    bench.each(|actor, _| _ = actor.attach(root, AttachPose::KeepWorld));
}

fn seat(bench: &mut Bench, socket: fn(usize) -> usize) {
    let root = bench.root;
    bench.each(|actor, index| {
        actor.attach_to_socket(root, socket(index).to_string(), AttachPose::KeepWorld);
    });
}

fn detach(bench: &mut Bench) {
    bench.each(|actor, _| _ = actor.detach(Velocity::zero()));
}

fn weld(bench: &mut Bench) {
    let root = bench.root;
    bench.each(|piece, _| _ = piece.weld(root));
}

fn weld_newest(bench: &mut Bench) {
    bench.all.drain(..bench.size);
    weld(bench);
}

/// Ties each actor to the one before it, in chains of this `length`.
fn chain(bench: &mut Bench, length: usize, tie: fn(&mut EntityWorldMut, Entity)) {
    let all = bench.all.clone();
    bench.each(|actor, index| {
        if index % length != 0 {
            tie(actor, all[index - 1]);
        }
    });
}

fn weld_chains(bench: &mut Bench) {
    chain(bench, GROUP, |piece, before| _ = piece.weld(before));
}

fn weld_chain(bench: &mut Bench) {
    chain(bench, bench.size, |piece, before| _ = piece.weld(before));
}

fn unweld(bench: &mut Bench) {
    bench.each(|piece, _| _ = piece.unweld());
}

fn rope(to: Entity) -> ImpulseJoint {
    ImpulseJoint::new(to, RopeJointBuilder::new(200.0))
}

fn join_groups(bench: &mut Bench) {
    chain(bench, GROUP, |body, before| _ = body.insert(rope(before)));
}

fn join_chain(bench: &mut Bench) {
    chain(bench, bench.size, |body, before| {
        _ = body.insert(rope(before))
    });
}

fn join_root(bench: &mut Bench) {
    bench.insert(rope(bench.root));
}

fn disable_colliders(bench: &mut Bench) {
    bench.insert(ColliderDisabled);
}

fn disable_bodies(bench: &mut Bench) {
    bench.insert(RigidBodyDisabled);
}

fn proxies(bench: &Bench) -> Vec<Entity> {
    let on_client = |&actor| bench.net.on_client(0, actor).unwrap();
    bench.all.iter().map(on_client).collect()
}

fn override_correction(bench: &mut Bench) {
    for proxy in proxies(bench) {
        let correction = ActorOverride(Correction::Interpolate);
        bench.client().entity_mut(proxy).insert(correction);
    }
}

fn shift_origin(bench: &mut Bench) {
    ShiftOrigin(Vec3::X * 1000.0).apply(bench.server());
    ShiftOrigin(Vec3::X * 1000.0).apply(bench.client());
}

fn slow_down(bench: &mut Bench) {
    let mut time = bench.server().resource_mut::<WorldTime>();
    let tick = time.earliest_tick();
    time.schedule(tick, 0.5).unwrap();
}

/// A client may control only eight actors.
fn control_few(bench: &mut Bench) {
    bench.all.truncate(7);
    bench.insert(ControlledBy(ClientId::Client(bench.net.client_entity(0))));
}

fn control_root(bench: &mut Bench) {
    bench.all = vec![bench.root];
    control_few(bench);
}

fn lend(bench: &mut Bench) {
    bench.insert(ClientAuthority::default());
}

fn predict_spawns(bench: &mut Bench) {
    let owners = [bench.player, bench.net.on_client(0, bench.player).unwrap()];
    for index in 0..bench.size {
        let [on_server, on_client] = owners.map(|owner| {
            let spawn = PredictedSpawn::new(owner, index as u32);
            (spawn, Transform::from_translation(place(index)))
        });
        bench.server().spawn(on_server);
        bench.client().spawn(on_client);
    }
}

fn find_bones(bench: &mut Bench) {
    let all = bench.all.clone();
    let find = move |bones: Bones| {
        for &root in all.iter().step_by(GROUP) {
            black_box(bones.find(root, "head"));
        }
    };
    bench.server().run_system_once(find).unwrap();
}

fn rewind(bench: &mut Bench) {
    let (player, ball) = (bench.player, Collider::ball(0.2));
    let shoot = move |rewind: Rewind| {
        for index in 0..QUERIES {
            let (seen, from, all) = (rewind.seen_by(player), place(index), QueryFilter::new());
            black_box(seen.cast_ray(from, Dir3::Z, 100.0, all));
            black_box(seen.cast_shape(&ball, from, Quat::IDENTITY, Dir3::Z, 100.0, all));
            black_box(seen.overlaps(&ball, from, Quat::IDENTITY, all));
        }
    };
    bench.server().run_system_once(shoot).unwrap();
}

fn viewpoints(bench: &mut Bench) {
    let player = bench.player;
    let ask = move |views: Viewpoints| (0..QUERIES).for_each(|_| _ = black_box(views.of(player)));
    bench.server().run_system_once(ask).unwrap();
}

fn drawn_times(bench: &mut Bench) {
    let all = proxies(bench);
    let ask = move |time: DrawnTime| all.iter().for_each(|&own| _ = black_box(time.of(own)));
    bench.client().run_system_once(ask).unwrap();
}

fn rank(bench: &mut Bench) {
    let ask = |ranking: ActorRanking| {
        for _ in 0..QUERIES {
            black_box((ranking.most_bytes(10), ranking.most_corrected(10)));
        }
    };
    bench.client().run_system_once(ask).unwrap();
}

fn save_and_restore(bench: &mut Bench) {
    let (mut bytes, world) = (Vec::new(), bench.server());
    let saved = SavedWorld::capture_all(world).unwrap();
    saved.write(&mut bytes).unwrap();
    saved.entities().for_each(|old| _ = world.try_despawn(old));
    SavedWorld::read(&bytes[..])
        .unwrap()
        .restore(world)
        .unwrap();
}

fn save_few(bench: &mut Bench) {
    let world = bench.net.server().world_mut();
    for &actor in &bench.all[..QUERIES] {
        black_box(SavedWorld::capture(world, [actor]).unwrap());
    }
}

fn record(bench: &mut Bench) {
    let recorder = || Recorder::new(io::sink()).unwrap();
    bench.server().insert_resource(recorder());
    bench.client().insert_resource(recorder());
}

fn path() -> PathBuf {
    std::env::temp_dir().join(format!("tenfold-{}.recording", std::process::id()))
}

fn record_file(bench: &mut Bench) {
    let recorder = Recorder::create(path()).unwrap();
    bench.server().insert_resource(recorder);
    bench.net.run_for(Duration::from_millis(500));
    let recorder = bench.server().remove_resource::<Recorder>();
    recorder.unwrap().finish().unwrap();
    disconnect(bench);
}

fn play(bench: &mut Bench) {
    let file = io::Cursor::new(fs::read(path()).unwrap());
    bench.client().insert_resource(Playback::new(file).unwrap());
    fs::remove_file(path()).unwrap();
}

fn disconnect(bench: &mut Bench) {
    bench.net.disconnect(0);
}

fn keep_replay(bench: &mut Bench) {
    let replay = InstantReplay::keeping(Duration::from_secs(2));
    bench.client().insert_resource(replay);
}

fn replay(bench: &mut Bench) {
    let mut replay = bench.client().resource_mut::<InstantReplay>();
    replay.play(Clip::last(Duration::from_millis(400)));
}
