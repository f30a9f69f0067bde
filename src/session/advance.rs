//! Takes the session one step on, at the start of each frame.

use std::{mem, time::Duration};

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::error::{SessionError, SessionFailed};
use super::state::{Phase, Request, Session, SessionStatus, Waiting};
use super::{close::close, open, settings::SessionSettings, tokens::JoinToken, watch};
use crate::core::settings::Setting;

/// Replicon's states need one frame to follow a backend that has closed.
const MOST_FRAMES_PUT_OFF: u8 = 3;
/// Netcode counts the frame before it opened towards its timeout, so it does not open after one as long as this.
const LONG_FRAME: Duration = Duration::from_millis(500);

pub(super) fn has_work(session: Res<Session>) -> bool {
    session.must_close || !matches!(session.phase, Phase::Offline)
}

pub(super) fn advance(world: &mut World) {
    let mut session = world.resource_mut::<Session>();
    let session = session.bypass_change_detection();
    let before = (session.status(), session.address());
    let must_close = mem::take(&mut session.must_close);
    let phase = mem::take(&mut session.phase);

    let has_closed = must_close && close(world);
    let outcome = match phase {
        Phase::Offline => Ok(Phase::Offline),
        // Replicon must see a frame with no session, or it would carry the old one's state over.
        Phase::Waiting(waiting) if has_closed => Ok(Phase::Waiting(waiting)),
        Phase::Waiting(waiting) => try_to_open(world, waiting),
        Phase::Server(open) => Ok(watch::server(world, open)),
        Phase::Client(open) => watch::client(world, open),
    };
    let had_socket = before.1.is_some();
    if had_socket && matches!(outcome, Ok(Phase::Offline) | Err(_)) {
        close(world);
    }
    store(world, outcome, before.0, had_socket);
}

fn store(
    world: &mut World,
    outcome: Result<Phase, SessionError>,
    status: SessionStatus,
    had_socket: bool,
) {
    let mut session = world.resource_mut::<Session>();
    // An observer of renet's resources has asked for something newer.
    if session.must_close {
        return;
    }
    match outcome {
        Ok(phase) => {
            session.bypass_change_detection().phase = phase;
            if session.status() != status || session.address().is_some() != had_socket {
                session.set_changed();
            }
        }
        Err(error) => {
            warn!("{error}");
            session.error = Some(error.clone());
            world.trigger(SessionFailed(error));
        }
    }
}

fn try_to_open(world: &mut World, mut waiting: Waiting) -> Result<Phase, SessionError> {
    let settings: SessionSettings = world.get_resource().cloned().unwrap_or_default();
    settings.validate().map_err(SessionError::Settings)?;
    let frame = world.resource::<Time<Real>>().delta();
    if should_wait(is_offline(world), frame, waiting.frames)? {
        waiting.frames += 1;
        return Ok(Phase::Waiting(waiting));
    }

    let timeout = settings.timeout;
    let opened = match &mut waiting.request {
        Request::Host(lookup, admit) => (lookup.poll(world.resource(), frame, timeout)?)
            .map(|address| open::server(world, address, admit, &settings).map(Phase::Server)),
        Request::Join(lookup) => (lookup.poll(world.resource(), frame, timeout)?).map(|server| {
            let token = JoinToken::open(server, timeout)?;
            open::client(world, &token, &settings).map(Phase::Client)
        }),
        Request::JoinWith(token) => Some(open::client(world, token, &settings).map(Phase::Client)),
    };
    opened.unwrap_or(Ok(Phase::Waiting(waiting)))
}

fn should_wait(is_offline: bool, frame: Duration, put_off: u8) -> Result<bool, SessionError> {
    if put_off < MOST_FRAMES_PUT_OFF {
        return Ok(!is_offline || frame > LONG_FRAME);
    }
    is_offline.then_some(false).ok_or(SessionError::Setup(
        "another backend or a playback is running; stop it before you host or join",
    ))
}

fn is_offline(world: &World) -> bool {
    let server = world.get_resource::<State<ServerState>>();
    let client = world.get_resource::<State<ClientState>>();
    server.is_none_or(|state| *state == ServerState::Stopped)
        && client.is_none_or(|state| *state == ClientState::Disconnected)
}
