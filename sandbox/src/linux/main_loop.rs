//! Runs the supervisor process: it reads requests from stdin, and writes replies and events to stdout.

use std::io::{self, BufRead};
use std::sync::mpsc;
use std::thread;

use crate::linux::supervisor::{Incoming, Supervisor};
use crate::protocol::{self, Message, Reply, Request};

/// Serves the client until it closes stdin or an error ends the sandbox, and then exits.
pub(crate) fn supervise() -> ! {
    let outcome = serve();
    if let Err(error) = &outcome {
        let _ = protocol::send(io::stdout(), &Message::Reply(Reply::Failed(error.to_string())));
    }
    std::process::exit(outcome.is_err().into());
}

fn serve() -> io::Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let Request::Start(config) = serde_json::from_str(&line)? else {
        return Err(io::Error::other("the first request must start the sandbox"));
    };
    let (sender, receiver) = mpsc::channel();
    let mut supervisor = Supervisor::start(*config, sender.clone())?;
    protocol::send(io::stdout(), &Message::Reply(Reply::Done))?;
    thread::spawn(move || {
        let requests =
            io::stdin().lock().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        requests.for_each(|request| drop(sender.send(Incoming::Request(request))));
        let _ = sender.send(Incoming::Disconnected);
    });
    for incoming in receiver {
        let message = match incoming {
            Incoming::Disconnected => break,
            Incoming::Request(request) => supervisor.handle(request)?.map(Message::Reply),
            Incoming::Ran(output) => Some(Message::Event(supervisor.ran(output))),
            Incoming::Speculated(speculation, outcome) => {
                supervisor.speculated(&speculation, *outcome)?.map(Message::Event)
            }
        };
        supervisor.update_actor_wait();
        message.map_or(Ok(()), |message| protocol::send(io::stdout(), &message))?;
    }
    Ok(())
}
