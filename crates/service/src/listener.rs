//! Accepts clients one at a time. A client whose command has no speculation is told at once to run
//! it itself.

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::thread;

use runahead_engine::Input;
use runahead_runtime::{Mailbox, lock};

use crate::address::own_peer;
use crate::connection::{Client, Connection};
use crate::host::Speculations;
use crate::protocol::{Channel, FORMAT, Reply, Request};

pub(crate) struct Listener {
    pub(crate) workspace: PathBuf,
    pub(crate) speculations: Speculations,
    pub(crate) connections: Sender<Connection>,
    pub(crate) mailbox: Mailbox,
    pub(crate) latest: Mutex<Option<Arc<Client>>>,
}

impl Listener {
    pub(crate) fn start(self, socket: UnixListener) {
        let listener = Arc::new(self);
        thread::spawn(move || {
            for stream in socket.incoming().flatten() {
                let listener = listener.clone();
                let _ = thread::Builder::new().spawn(move || listener.admit(stream));
            }
        });
    }

    /// A client whose connection closes without an answer runs its command itself.
    fn admit(&self, stream: UnixStream) -> Option<()> {
        let client = Arc::new(Client::new(own_peer(&stream)?)?);
        let mut channel = Channel::new(stream).ok()?;
        let request =
            channel.receive::<Request>().ok().filter(|request| request.format == FORMAT)?;
        let mut latest = lock(&self.latest);
        // The command that is running may be the very one that started this client.
        if latest.as_ref().is_some_and(|client| !client.has_ended()) {
            return None;
        }
        *latest = Some(client.clone());
        let mut connection = Connection::new(request, client.clone(), channel, &self.workspace);
        let may_serve = lock(&self.speculations).values().any(|early| early.fits(&connection));
        connection.answer(if may_serve { Reply::Wait } else { Reply::Run });
        self.connections.send(connection).ok()?;
        drop(latest);
        self.mailbox.send(Input::Wake);
        client.wait();
        self.mailbox.send(Input::Wake);
        Some(())
    }
}
