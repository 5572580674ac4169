//! The speculations that are running or finished, and which of them read what which wrote.
//!
//! They outlive the guesses that started them: one whose inputs still hold can serve any later turn.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graphmap::DiGraphMap;
use runahead_trajectory::Call;

use crate::tree::NodeId;
use crate::{Command, Event, Finished, Miss, Origin, SpeculationId};

/// Where cores are few, long shots must not slow a guess that is this likely.
const LIKELY: f64 = 0.2;

pub(crate) struct Speculation {
    pub(crate) call: Call,
    /// The uncommitted speculations whose writes its fork holds, oldest first.
    pub(crate) parents: Vec<SpeculationId>,
    /// Parents that were rejected while it ran.
    lost_parents: Vec<SpeculationId>,
    pub(crate) forked_at: Duration,
    pub(crate) crossed: Vec<usize>,
    pub(crate) finished: Option<Finished>,
    pub(crate) is_pinned: bool,
    /// The last answer on the way to the node that it was started for.
    pub(crate) follows_answer: Option<NodeId>,
    /// No step has written since its dependencies were last seen to hold.
    pub(crate) is_fresh: bool,
}

#[derive(Default)]
pub(crate) struct Pool {
    speculations: BTreeMap<SpeculationId, Speculation>,
    /// An edge runs from a writer to a speculation that read what it wrote.
    graph: DiGraphMap<SpeculationId, ()>,
    /// Each call's last miss, and the step before which it is not tried again.
    misses: HashMap<Call, (&'static str, usize)>,
    /// Calls that have taken effect, a user's too.
    pub(crate) steps: usize,
    made: SpeculationId,
}

impl Pool {
    pub(crate) fn new(origin: Origin) -> Self {
        Self { steps: origin.steps, made: origin.id, ..Self::default() }
    }

    pub(crate) fn get(&self, id: SpeculationId) -> Option<&Speculation> {
        self.speculations.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: SpeculationId) -> Option<&mut Speculation> {
        self.speculations.get_mut(&id)
    }

    /// Oldest first.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (SpeculationId, &Speculation)> {
        self.speculations.iter().map(|(&id, speculation)| (id, speculation))
    }

    /// Whether it read nothing from a speculation that is still uncommitted.
    pub(crate) fn stands_alone(&self, id: SpeculationId) -> bool {
        self.graph.neighbors_directed(id, Incoming).next().is_none()
    }

    pub(crate) fn may_try(&self, call: &Call) -> bool {
        self.misses.get(call).is_none_or(|&(_, until)| self.steps >= until)
    }

    pub(crate) fn last_miss(&self, call: &Call) -> Option<&'static str> {
        self.misses.get(call).map(|&(reason, _)| reason)
    }

    pub(crate) fn start(
        &mut self,
        call: Call,
        parents: Vec<SpeculationId>,
        chance: f64,
        now: Duration,
        out: &mut Vec<Command>,
    ) -> SpeculationId {
        self.made += 1;
        let id = self.made;
        out.push(Command::Log(Event::Speculate {
            id,
            call: call.clone(),
            parents: parents.clone(),
            chance,
        }));
        out.push(Command::Speculate { id, call: call.clone(), parents: parents.clone() });
        out.extend((chance >= LIKELY).then_some(Command::Favour(id)));
        let speculation = Speculation {
            call,
            parents,
            lost_parents: Vec::new(),
            forked_at: now,
            crossed: Vec::new(),
            finished: None,
            is_pinned: false,
            follows_answer: None,
            is_fresh: true,
        };
        self.speculations.insert(id, speculation);
        id
    }

    pub(crate) fn finish(&mut self, id: SpeculationId, finished: Finished, out: &mut Vec<Command>) {
        let Some(speculation) = self.speculations.get_mut(&id) else { return };
        out.push(Command::Log(Event::Finish { id, read_from: finished.read_from.clone() }));
        if let Some(&lost) =
            finished.read_from.iter().find(|it| speculation.lost_parents.contains(it))
        {
            return self.reject(id, orphaned(lost), out);
        }
        for &writer in finished.read_from.iter().filter(|it| speculation.parents.contains(it)) {
            self.graph.add_edge(writer, id, ());
        }
        speculation.finished = Some(finished);
    }

    /// Rejects a speculation for what it did or saw, and holds the call back for as long as another
    /// try would end the same way.
    pub(crate) fn miss(&mut self, id: SpeculationId, miss: Miss, out: &mut Vec<Command>) {
        let Some(speculation) = self.speculations.get(&id) else { return };
        let until = match (miss.is_lasting, speculation.parents.len()) {
            (true, 0) => usize::MAX,
            // Its parents may be to blame, and they take at least this many steps to commit.
            (true, parents) => self.steps + parents,
            (false, _) if speculation.crossed.is_empty() && speculation.is_fresh => self.steps + 1,
            (false, _) => 0,
        };
        self.misses.insert(speculation.call.clone(), (miss.reason, until));
        self.reject(id, miss, out);
    }

    /// Takes with it those that read what it wrote, and no others.
    pub(crate) fn reject(&mut self, id: SpeculationId, miss: Miss, out: &mut Vec<Command>) {
        let dependents: Vec<_> = self.graph.neighbors_directed(id, Outgoing).collect();
        let Some(Speculation { call, .. }) = self.remove(id) else { return };
        out.push(Command::Log(Event::Reject {
            id,
            call,
            reason: miss.reason.into(),
            evidence: miss.evidence,
        }));
        out.push(Command::Discard(id));
        for child in self.speculations.values_mut().filter(|it| it.parents.contains(&id)) {
            child.parents.retain(|&parent| parent != id);
            child.lost_parents.push(id);
        }
        dependents.into_iter().for_each(|dependent| self.reject(dependent, orphaned(id), out));
    }

    pub(crate) fn reject_where(
        &mut self,
        is_it: impl Fn(SpeculationId, &Speculation) -> bool,
        miss: &Miss,
        out: &mut Vec<Command>,
    ) {
        let doomed: Vec<_> =
            self.iter().filter(|&(id, it)| is_it(id, it)).map(|(id, _)| id).collect();
        // Newest first, so that each gets this reason rather than its parent's rejection.
        doomed.into_iter().rev().for_each(|id| self.reject(id, miss.clone(), out));
    }

    /// A call has taken effect: natively, or by the commit of a speculation.
    pub(crate) fn step(
        &mut self,
        committed: Option<SpeculationId>,
        tracks_dependencies: bool,
        out: &mut Vec<Command>,
    ) {
        let removed = committed.and_then(|id| self.remove(id));
        // A commit that follows another write may have moved mtimes that its children saw.
        let was_late = removed.as_ref().is_some_and(|it| !it.crossed.is_empty());
        let may_have_written = removed.and_then(|it| it.finished).is_none_or(|it| it.wrote);
        for speculation in self.speculations.values_mut() {
            match speculation.parents.iter().position(|&parent| Some(parent) == committed) {
                Some(position) => {
                    speculation.parents.remove(position);
                    speculation.is_fresh &= !was_late;
                }
                None if may_have_written => {
                    speculation.crossed.push(self.steps);
                    speculation.is_fresh = false;
                }
                None => {}
            }
        }
        if !tracks_dependencies {
            self.reject_where(
                |_, it| !it.is_fresh,
                &Miss::passing("overtaken", "another call ran first"),
                out,
            );
        }
        self.steps += 1;
    }

    fn remove(&mut self, id: SpeculationId) -> Option<Speculation> {
        self.graph.remove_node(id);
        self.speculations.remove(&id)
    }
}

fn orphaned(parent: SpeculationId) -> Miss {
    Miss::passing("parent_rejected", format!("it read what speculation {parent} wrote"))
}
