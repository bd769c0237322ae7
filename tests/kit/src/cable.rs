//! A link between two servers that a test can stall, cut or make lose everything.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use crate::{eventually, free_port};

struct State {
    /// How many more bytes may come back from the far end.
    allowance: usize,
    is_stalled: bool,
    is_lossy: bool,
    /// Rises with each cut.
    cuts: u64,
    sockets: Vec<TcpStream>,
    is_dropped: bool,
}

type Shared = Arc<(Mutex<State>, Condvar)>;

pub struct Cable {
    /// Connections to this port go on to the far end.
    pub port: u16,
    shared: Shared,
}

impl Cable {
    pub fn to(far_port: u16) -> Cable {
        let state = State {
            allowance: usize::MAX,
            is_stalled: false,
            is_lossy: false,
            cuts: 0,
            sockets: Vec::new(),
            is_dropped: false,
        };
        let cable = Cable { port: free_port(), shared: Arc::new((Mutex::new(state), Condvar::new())) };
        let (listener, shared) =
            (TcpListener::bind(("127.0.0.1", cable.port)).expect("a free port"), cable.shared.clone());
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut state = shared.0.lock().unwrap();
                if state.is_dropped {
                    return;
                }
                let Ok(far) = TcpStream::connect(("127.0.0.1", far_port)) else { continue };
                let copy = |socket: &TcpStream| socket.try_clone().expect("a second handle");
                for (from, to, is_back) in [(&near, &far, false), (&far, &near, true)] {
                    let (from, to, shared, cuts) = (copy(from), copy(to), shared.clone(), state.cuts);
                    thread::spawn(move || pump(from, to, &shared, is_back.then_some(cuts)));
                }
                state.sockets.extend([near, far]);
            }
        });
        cable
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// While it is lossy, bytes vanish and neither side is told. A direction that has lost any passes no more.
    pub fn set_lossy(&self, is_lossy: bool) {
        self.change(|state| state.is_lossy = is_lossy);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
    }

    /// Holds back what the far end sends after so many more bytes.
    pub fn stall_after(&self, bytes: usize) {
        self.change(|state| (state.allowance, state.is_stalled) = (bytes, false));
    }

    #[track_caller]
    pub fn await_stall(&self) {
        eventually("the cable stalls", || self.shared.0.lock().unwrap().is_stalled);
    }

    pub fn release(&self) {
        self.stall_after(usize::MAX);
    }

    /// Closes the present connections. What was held back is lost.
    pub fn cut(&self) {
        self.change(|state| {
            state.cuts += 1;
            state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        });
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.change(|state| state.is_dropped = true);
        self.cut();
        // This only wakes the thread that accepts.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// How many of `wanted` bytes may pass, once any may. `None` after a cut.
fn allowed(shared: &Shared, cuts: u64, wanted: usize) -> Option<usize> {
    let is_held = |state: &mut State| {
        let is_held = state.allowance == 0 && state.cuts == cuts;
        state.is_stalled |= is_held;
        is_held
    };
    let mut state = shared.1.wait_while(shared.0.lock().unwrap(), is_held).unwrap();
    let count = (state.cuts == cuts).then(|| wanted.min(state.allowance))?;
    state.allowance -= count;
    Some(count)
}

/// The way back is metered, and knows how many cuts there were before it.
fn pump(mut from: TcpStream, mut to: TcpStream, shared: &Shared, meter: Option<u64>) -> Option<()> {
    let (mut buffer, mut has_gap) = ([0; 16 << 10], false);
    to.set_nodelay(true).ok()?;
    let mut pass = || -> Option<()> {
        loop {
            let count = from.read(&mut buffer).ok().filter(|count| *count > 0)?;
            let mut rest = &buffer[..count];
            has_gap |= shared.0.lock().unwrap().is_lossy;
            while !has_gap && !rest.is_empty() {
                let count = meter.map_or(Some(rest.len()), |cuts| allowed(shared, cuts, rest.len()))?;
                to.write_all(rest.split_off(..count)?).ok()?;
            }
        }
    };
    pass();
    from.shutdown(Shutdown::Both).and(to.shutdown(Shutdown::Both)).ok()
}
