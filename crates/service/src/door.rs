//! Lets clients in, one at a time, and sends away at once those that nothing has been guessed for.

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::thread;

use runahead_engine::{Input, Mailbox};

use crate::address::own_peer;
use crate::host::Guesses;
use crate::visit::{Client, Visit};
use crate::wire::{FORMAT, Reply, Request, Wire};

pub(crate) struct Door {
    pub(crate) workspace: PathBuf,
    pub(crate) guesses: Guesses,
    pub(crate) visits: Sender<Visit>,
    pub(crate) mailbox: Mailbox,
    pub(crate) latest: Mutex<Option<Arc<Client>>>,
}

impl Door {
    pub(crate) fn open(self, listener: UnixListener) {
        let door = Arc::new(self);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let door = door.clone();
                let _ = thread::Builder::new().spawn(move || door.admit(stream));
            }
        });
    }

    /// A client whose connection closes without an answer runs its command itself.
    fn admit(&self, stream: UnixStream) -> Option<()> {
        let client = Arc::new(Client::new(own_peer(&stream)?)?);
        let mut wire = Wire::new(stream).ok()?;
        let request = wire.receive::<Request>().ok().filter(|it| it.format == FORMAT)?;
        let mut latest = self.latest.lock().expect("no holder panics");
        // The command that is running may be the very one that started this client.
        if latest.as_ref().is_some_and(|it| !it.has_ended()) {
            return None;
        }
        *latest = Some(client.clone());
        let mut visit = Visit::new(request, client.clone(), wire, &self.workspace);
        visit.answer(if self.guesses.may_serve(&visit) { Reply::Wait } else { Reply::Run });
        self.visits.send(visit).ok()?;
        drop(latest);
        self.mailbox.send(Input::Wake);
        client.wait();
        self.mailbox.send(Input::Wake);
        Some(())
    }
}
