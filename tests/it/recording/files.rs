use std::{io::Read, sync::mpsc, time::Duration};

use bevy_rapier3d::prelude::ImpulseJoint;
use flate2::{Compression, read::DeflateDecoder, read::DeflateEncoder};

use super::*;

/// The match of `playing.rs` on its server, and the world after its step 280.
const RECORDING_1: &[u8] = include_bytes!("../../data/match-1.recording");
const SAVED_1: &[u8] = include_bytes!("../../data/match-1.world");

/// The same match in version 2.
const RECORDING_2: &[u8] = include_bytes!("../../data/match-2.recording");
const SAVED_2: &[u8] = include_bytes!("../../data/match-2.world");

const PLAYER_AT: Vec3 = vec3(-4.465, 2.152, -11.33);
const PEDOMETER: u32 = 551;

fn open(bytes: &[u8]) -> Result<Playback, RecordingError> {
    Playback::new(Cursor::new(bytes.to_vec()))
}

#[test]
fn version_1_files_open_whole() {
    assert_open_whole(RECORDING_1, SAVED_1);
}

#[test]
fn version_2_files_open_whole() {
    assert_open_whole(RECORDING_2, SAVED_2);
}

fn assert_open_whole(recording: &[u8], saved: &[u8]) {
    let mut viewer = Viewer::new(recording);
    assert_eq!(
        (
            viewer.playback().duration(),
            &*viewer.playback().marks()[0].name.clone()
        ),
        (STEP * 719, "goal")
    );
    viewer.playback().resume();
    viewer.frames(720);
    assert_eq!(viewer.world().resource::<Cheers>().0.len(), 1);
    viewer.seek(280);
    assert_eq!(viewer.playback().players().len(), 1);
    let mut restored = offline(add_types);
    SavedWorld::read(saved)
        .unwrap()
        .restore(restored.world_mut())
        .unwrap();
    restored.world_mut().run_schedule(PostUpdate);
    for world in [viewer.world_mut(), restored.world_mut()] {
        let [player, hat, ball, team] = [0, 1, 15, 99].map(|label| labelled(world, label).unwrap());
        assert_near(drawn(world, 0).unwrap().translation, PLAYER_AT, 0.01);
        assert_eq!(
            world.get::<CharacterMotion>(player).unwrap().mode,
            MovementMode::Falling
        );
        assert_eq!(world.get::<Pedometer>(player).unwrap().steps, PEDOMETER);
        assert_eq!(world.get(hat).map(Attachment::parent), Some(player));
        assert_eq!(
            world.get(team),
            Some(&Team {
                score: 1,
                captain: ball
            })
        );
        assert_eq!(
            (
                world.query::<&Prop>().iter(world).count(),
                world.query::<&ImpulseJoint>().iter(world).count()
            ),
            (14, 1)
        );
        assert_eq!(problems(world), [""; 0]);
    }
}

#[test]
fn a_file_that_is_cut_short_anywhere_plays_up_to_its_last_whole_second() {
    let mut longest = Duration::ZERO;
    for length in (0..RECORDING_1.len()).step_by(37) {
        match open(&RECORDING_1[..length]) {
            Ok(playback) => {
                assert!(
                    !playback.is_complete()
                        && (longest..=longest + STEP * 60).contains(&playback.duration())
                );
                longest = playback.duration();
            }
            Err(error) => assert!(
                matches!(error, RecordingError::CutShort) && longest.is_zero(),
                "{error}"
            ),
        }
    }
    assert!(longest >= STEP * 659);
    let mut viewer = Viewer::new(&RECORDING_1[..RECORDING_1.len() / 2]);
    viewer.seek(1000);
    assert!(drawn(viewer.world(), 0).is_some() && viewer.playback().error().is_none());
    for kept in [4096, 8192] {
        let zeroed = [&RECORDING_1[..kept], &[0; 4096]].concat();
        assert_eq!(
            open(&zeroed).unwrap().duration(),
            open(&RECORDING_1[..kept]).unwrap().duration()
        );
        assert!(open(&[&zeroed, &RECORDING_1[kept..]].concat()).is_err());
    }
}

#[test]
fn zeros_from_any_byte_on_lose_no_more_than_a_cut_there() {
    let length = |bytes: &[u8]| match open(bytes) {
        Ok(playback) => Some(playback.duration()),
        Err(RecordingError::CutShort) => None,
        Err(error) => panic!("{error}"),
    };
    for kept in 0..RECORDING_2.len() {
        let mut zeroed = RECORDING_2.to_vec();
        zeroed[kept..].fill(0);
        assert!(length(&zeroed) >= length(&RECORDING_2[..kept]), "{kept}");
    }
}

#[test]
fn the_next_recording_at_the_same_path_is_not_ruined_by_the_last() {
    let path = std::env::temp_dir().join(format!("actors-{}.recording", std::process::id()));
    let mut app = falling_ball();
    for steps in [900, 70] {
        app.insert_resource(Recorder::create(&path).unwrap());
        (0..steps).for_each(|_| app.update());
    }
    app.world_mut().remove_resource::<Recorder>();
    let bytes = std::fs::read(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    // A crash would leave it without its last block.
    let mut parts = blocks(&bytes);
    assert_eq!(parts.pop().map(|(start, _)| start[0]), Some(6));
    assert_eq!(open(&sealed(&parts, None)).unwrap().duration(), STEP * 69);
    assert!(parts.iter().all(|(start, _)| start[0] != 6));
}

#[test]
fn a_mark_that_is_made_before_the_first_step_is_kept() {
    let mut app = falling_ball();
    app.world_mut().resource_mut::<Time<Virtual>>().pause();
    app.update();
    let tape = Tape::start(&mut app);
    app.world_mut()
        .resource_mut::<Recorder>()
        .mark("kick-off")
        .unwrap();
    (0..200).for_each(|_| app.update());
    app.world_mut().resource_mut::<Time<Virtual>>().unpause();
    (0..10).for_each(|_| app.update());
    let playback = open(&tape.finish(&mut app)).unwrap();
    assert!(
        matches!(playback.marks(), [only] if only.name == "kick-off" && only.position.is_zero())
    );
}

#[test]
fn damage_to_any_byte_is_found_on_opening() {
    for place in (0..RECORDING_1.len()).step_by(7) {
        let mut bytes = RECORDING_1.to_vec();
        bytes[place] ^= 0x10;
        assert!(open(&bytes).is_err(), "{place}");
    }
    for place in 0..SAVED_1.len() {
        let mut bytes = SAVED_1.to_vec();
        bytes[place] ^= 0x10;
        assert!(
            SavedWorld::read(&bytes[..]).is_err() && SavedWorld::read(&SAVED_1[..place]).is_err(),
            "{place}"
        );
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let message = |bytes: &[u8]| open(bytes).err().unwrap().to_string();
    assert!(message(b"[scene]\nfloor = 40.0\n").contains("not a recording"));
    assert!(message(&[&RECORDING_1[..8], &[3], &RECORDING_1[9..]].concat()).contains("version 3"));
    assert!(message(SAVED_1).contains("saved world"));
    assert!(
        SavedWorld::read(RECORDING_1)
            .unwrap_err()
            .to_string()
            .contains("`Playback`")
    );
    assert!(matches!(
        Playback::open("no/such/file"),
        Err(RecordingError::Io(_))
    ));
}

/// A file's blocks as `docs/file-format.md` describes them: each one's first nine bytes, and its contents.
fn blocks(file: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let (mut blocks, mut rest) = (Vec::new(), &file[12..]);
    while let Some((header, after)) = rest.split_at_checked(21) {
        let (packed, after) =
            after.split_at(u32::from_le_bytes(header[9..13].try_into().unwrap()) as usize);
        let mut contents = Vec::new();
        DeflateDecoder::new(packed)
            .read_to_end(&mut contents)
            .unwrap();
        blocks.push((header[..9].to_vec(), contents));
        rest = after;
    }
    blocks
}

/// A file whose checksums are right, whatever the blocks hold. They may `claim` another length.
fn sealed(blocks: &[(Vec<u8>, Vec<u8>)], claim: Option<u32>) -> Vec<u8> {
    let mut file = RECORDING_1[..12].to_vec();
    for (start, contents) in blocks {
        let mut packed = Vec::new();
        DeflateEncoder::new(&contents[..], Compression::fast())
            .read_to_end(&mut packed)
            .unwrap();
        let fields = [
            claim.unwrap_or(packed.len() as u32),
            crc32fast::hash(&packed),
        ];
        let header = [start, fields.map(u32::to_le_bytes).as_flattened()].concat();
        file.extend(
            [
                &header[..],
                &crc32fast::hash(&header).to_le_bytes(),
                &packed,
            ]
            .concat(),
        );
    }
    file
}

/// A saved world of version 1, in which `count` entities have one value.
pub fn world_of_version_1(name: &str, value: &[u8], count: usize) -> Vec<u8> {
    let lists = [(0u8, name.as_bytes()), (1, value)]
        .map(|item| postcard::to_extend(&item, Vec::new()).unwrap());
    let mut parts = blocks(SAVED_1);
    parts[0].1 = [lists.concat(), [3, 2, 4, 6, 0, 0].repeat(count)].concat();
    sealed(&parts, None)
}

#[test]
fn huge_sizes_are_refused() {
    let mut parts = blocks(SAVED_1);
    assert!(SavedWorld::read(&sealed(&parts, None)[..]).is_ok());
    assert!(matches!(
        open(&sealed(&blocks(RECORDING_1), Some(u32::MAX))),
        Err(RecordingError::TooLarge(_))
    ));
    // Too many bytes, too many items, and too many entities.
    for contents in [
        vec![0; 33 << 20],
        vec![5; 3 << 20],
        [3, 2, 4].repeat(300_000),
    ] {
        parts[0].1 = contents;
        assert!(matches!(
            SavedWorld::read(&sealed(&parts, None)[..]),
            Err(RecordingError::TooLarge(_))
        ));
    }
}

#[test]
fn nonsense_with_the_right_checksums_never_panics() {
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(1), [0; 2]);
    for files in [[RECORDING_1, SAVED_1], [RECORDING_2, SAVED_2]].repeat(75) {
        let [recording, saved] = files.map(|file| {
            let mut parts = blocks(file);
            for (_, contents) in parts
                .iter_mut()
                .filter(|(_, contents)| contents.len() > 100)
                .take(3)
            {
                let place = random.usize(..contents.len());
                contents[place] = [random.u8(..), 0x7f, 0xff, 0][random.usize(..4)];
            }
            sealed(&parts, None)
        });
        let mut viewer = Viewer::new(&recording);
        for step in [50, 130, 70] {
            viewer.seek(step);
            viewer.playback().resume();
            viewer.frames(3);
        }
        outcomes[usize::from(viewer.playback().error().is_some())] += 1;
        if let Ok(saved) = SavedWorld::read(&saved[..]) {
            let mut app = offline(add_types);
            let before = app.world().entity_count();
            assert!(saved.restore(app.world_mut()).is_ok() || app.world().entity_count() == before);
            (0..3).for_each(|_| app.update());
        }
    }
    assert!(outcomes.iter().all(|&count| count > 10), "{outcomes:?}");
}

/// Takes this many bytes, and is then full. It tells when it is dropped.
struct SmallDisk(usize, #[expect(dead_code)] mpsc::Sender<()>);

impl Write for SmallDisk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self
            .0
            .checked_sub(bytes.len())
            .ok_or(io::ErrorKind::StorageFull)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn falling_ball() -> App {
    let mut app = offline(add_types);
    app.world_mut().spawn((
        NetActor::default(),
        Prop::Ball,
        Transform::from_xyz(0.0, 50.0, 0.0),
    ));
    app
}

#[test]
fn a_full_disk_ends_the_recording_with_one_message() {
    let (mut app, (alive, dropped)) = (falling_ball(), mpsc::channel());
    app.insert_resource(Recorder::new(SmallDisk(100, alive)).unwrap());
    (0..70).for_each(|_| app.update());
    dropped.recv().unwrap_err();
    while app.world().resource::<Recorder>().error().is_none() {
        std::thread::yield_now();
    }
    (0..700).for_each(|_| app.update());
    assert!(matches!(problems(app.world())[..], [only] if only.contains("free space")));
    assert!(
        app.world_mut()
            .remove_resource::<Recorder>()
            .unwrap()
            .finish()
            .is_err()
    );
}

#[test]
fn frames_go_on_while_the_writer_is_stuck() {
    let (mut app, tape) = (falling_ball(), Tape::default());
    let stuck = tape.0.lock().unwrap();
    app.insert_resource(Recorder::new(tape.clone()).unwrap());
    (0..600).for_each(|_| app.update());
    drop(stuck);
    assert_eq!(open(&tape.finish(&mut app)).unwrap().duration(), STEP * 599);
}

#[test]
fn a_type_that_has_changed_is_migrated_or_skipped_and_never_misread() {
    #[derive(Component, Serialize, Deserialize, Debug, PartialEq)]
    struct ScoreOnly {
        score: u32,
    }
    #[derive(Component, Serialize, Deserialize)]
    struct Renamed {
        laps: u32,
    }
    #[derive(Component, Serialize, Deserialize)]
    struct Fraction(f32);

    let changed = |app: &mut App| {
        app.record::<Prop>("prop")
            .record::<ScoreOnly>("team")
            .record::<Renamed>("pedometer")
            .record::<Fraction>("round");
    };
    let mut viewer = Viewer::with(RECORDING_1, changed);
    viewer.playback().resume();
    viewer.frames(300);
    let world = viewer.world_mut();
    let mut misread =
        world.query_filtered::<(), Or<(With<ScoreOnly>, With<Renamed>, With<Fraction>)>>();
    assert_eq!(
        (
            misread.iter(world).count(),
            world.query::<&Prop>().iter(world).count()
        ),
        (0, 14)
    );
    let mut skipped: Vec<_> = problems(world)
        .iter()
        .map(|text| text.split('"').nth(1).unwrap())
        .collect();
    skipped.sort();
    assert_eq!(skipped, ["cheer", "label", "pedometer", "round", "team"]);

    let mut viewer = Viewer::with(RECORDING_1, |app| {
        changed(app);
        app.migrate_recorded("team", |old: Team| ScoreOnly {
            score: old.score * 10,
        });
    });
    viewer.seek(200);
    let world = viewer.world_mut();
    assert_eq!(
        world.query::<&ScoreOnly>().single(world).unwrap(),
        &ScoreOnly { score: 10 }
    );
}

#[test]
fn the_game_is_told_of_what_it_left_out_and_of_bad_names() {
    let mut app = offline(|app| {
        app.add_actor_event::<Cheer>()
            .add_movement_rules::<Pedometer>()
            .replicate::<Label>()
            .skip_recording::<Label>();
        app.record::<Team>("actors/team")
            .record::<Round>("twice")
            .record::<Team>("twice");
    });
    Tape::start(&mut app);
    app.update();
    let [reserved, taken, left_out] = problems(app.world())[..] else {
        panic!("{:?}", problems(app.world()))
    };
    assert!(reserved.contains("actors/team") && taken.contains("taken"));
    assert!(
        left_out.contains("`Cheer`, `Pedometer`") && !left_out.contains("Label"),
        "{left_out}"
    );
    assert!(
        left_out.contains("`Prop`") || left_out.contains("1 that"),
        "{left_out}"
    );
}
