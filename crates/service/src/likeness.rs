//! Compares the way in which a guess was started with the way in which a client would start it.

use std::collections::BTreeMap;

use runahead_bash::Part;
use runahead_sandbox::Caller;

/// bash sets these for each program from its own history. They are not compared for a part, or
/// `cd . && make` could never be served by a run of `make`.
const BOOKKEEPING: [&str; 3] = ["_", "OLDPWD", "SHLVL"];

/// A shorter id would be found in files by chance.
const SHORTEST_ID: usize = 8;

/// A variable that is new for each command, with the value that a guess had for it.
pub(crate) struct NewId {
    pub(crate) name: String,
    pub(crate) guessed: String,
}

/// Returns the ids in which two callers differ, or else names another difference in plain words.
/// A variable's value may be a secret, so it is never part of those words.
pub(crate) fn compare(
    client: &Caller,
    guessed: &Caller,
    part: Option<&Part>,
    allows_new_ids: bool,
) -> Result<Vec<NewId>, String> {
    let is_compared = |name: &String| {
        part.is_none_or(|part| !BOOKKEEPING.contains(&&**name) && !part.assigned.contains(name))
    };
    let [ours, theirs] =
        [client, guessed].map(|caller| BTreeMap::from_iter(caller.variables.clone()));
    let mut ids = Vec::new();
    for name in ours.keys().chain(theirs.keys().filter(|name| !ours.contains_key(*name))) {
        match (ours.get(name), theirs.get(name)) {
            (one, other) if one == other || !is_compared(name) => {}
            (Some(one), Some(other))
                if allows_new_ids
                    && name.ends_with("_ID")
                    && one.len().min(other.len()) >= SHORTEST_ID =>
            {
                ids.push(NewId { name: name.clone(), guessed: other.clone() })
            }
            _ => return Err(format!("the variable {name} differs")),
        }
    }
    let streams = |caller: &Caller| (caller.input, caller.writes_to_pipes, caller.merges_errors);
    let rest = |caller: &Caller| Caller { variables: Vec::new(), ..caller.clone() };
    if streams(client) != streams(guessed) {
        Err("its input or output is of another kind, as with and without `2>&1`".into())
    } else if rest(client) != rest(guessed) {
        Err("its shell, terminal, umask, limits or ignored signals differ".into())
    } else {
        Ok(ids)
    }
}
