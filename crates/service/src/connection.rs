//! Follows one command of one client, from its request until its final answer.

use std::sync::Arc;
use std::time::Instant;

use runahead_engine::{Miss, Reason};
use runahead_sandbox::Output;

use crate::command::{Command, can_start};
use crate::guesses::Guess;
use crate::process::Client;
use crate::protocol::{Channel, Reply, Take};

pub(crate) struct Connection {
    pub(crate) command: Command,
    pub(crate) client: Arc<Client>,
    pub(crate) since: Instant,
    /// The channel is closed once the client has had its final answer.
    channel: Option<Channel>,
}

impl Connection {
    pub(crate) fn new(command: Command, client: Arc<Client>, channel: Channel) -> Self {
        Self { command, client, since: Instant::now(), channel: Some(channel) }
    }

    /// Checks that the client still waits, and that the guess, as far as it has run, gives what the
    /// client's own run would.
    pub(crate) fn check(&self, guess: Option<&Guess>) -> Result<(), Miss> {
        let Some(guess) = guess else { return refuse("it has been given up") };
        guess
            .compare(&self.command)
            .map_err(|difference| Miss::passing(Reason::Caller, difference))?;
        self.check_wait(guess)?;
        let Some(part) = &self.command.part else { return Ok(()) };
        let is_plain = |caller| can_start(part.program(), caller);
        if !self.command.caller.as_ref().is_some_and(is_plain) {
            return refuse("its program needs a shell to start it");
        }
        match guess.output() {
            Some(Output { text, .. }) if text.lines().count() > part.lines_read => {
                refuse("`head` would have closed its output")
            }
            // The guess's own shell may complain, as it does of a locale that is not installed.
            Some(Output { text, errors, .. })
                if text.starts_with("bash: ") || errors.starts_with("bash: ") =>
            {
                refuse("its shell has printed something")
            }
            _ => Ok(()),
        }
    }

    /// Makes those of the checks whose outcome can change while the guess runs.
    pub(crate) fn check_wait(&self, guess: &Guess) -> Result<(), Miss> {
        if self.channel.is_none() || self.client.has_ended() {
            return Err(client_left());
        }
        // If a guess that hangs were waited for, the real run would take the whole limit again.
        let seems_to_hang = guess.output().is_none() && self.since.elapsed() > guess.patience();
        match self.command.part.as_ref().and_then(|part| part.time_limit) {
            Some(limit) if guess.time_run() >= limit || seems_to_hang => {
                refuse("`timeout` might have stopped it")
            }
            _ => Ok(()),
        }
    }

    /// Sends a reply. Any reply but `Wait` is final, and a client that is gone needs none.
    pub(crate) fn answer(&mut self, reply: Reply) {
        let is_final = !matches!(reply, Reply::Wait);
        self.client.set_waiting(!is_final);
        let is_sent = self.channel.as_mut().is_some_and(|channel| channel.send(&reply).is_ok());
        self.channel.take_if(|_| is_final || !is_sent);
    }

    /// Offers a result, and returns whether the client has promised not to run the command itself.
    pub(crate) fn offer(&mut self, output: Output) -> bool {
        let Some(channel) = &mut self.channel else { return false };
        let is_taken =
            channel.send(&Reply::Offer(output)).and_then(|()| channel.receive::<Take>()).is_ok();
        if !is_taken {
            self.answer(Reply::Run);
        }
        is_taken
    }
}

pub(crate) fn client_left() -> Miss {
    Miss::passing(Reason::Caller, "the client no longer waits for it")
}

fn refuse(evidence: &str) -> Result<(), Miss> {
    Err(Miss::passing(Reason::Caller, evidence))
}
