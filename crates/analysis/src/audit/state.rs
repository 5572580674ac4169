//! Compares states: each part's attributes and content, and the order of mtimes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use super::Step;

/// Writes closer together than this, in nanoseconds, may be stamped alike or swap by themselves.
const APART: i128 = 20_000_000;

/// How a part stands after a step, in terms that are the same in every right run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Standing<'a> {
    AsAtStart,
    Removed,
    Present { attributes: &'a str, content: &'a str, modified: Modified },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Modified {
    AsAtStart,
    /// The clock's reading is left open, so a new stamp is known by the step that made it.
    InStep(usize),
    SetTo(i128),
}

/// One run's states, step by step.
pub(super) struct History<'a> {
    steps: &'a [Step],
    standings: Vec<BTreeMap<&'a str, Standing<'a>>>,
}

#[derive(Default)]
pub(super) struct Differences<'a> {
    /// A difference that arose in this step, and that serial runs do not show among themselves.
    pub(super) unexplained: Option<String>,
    pub(super) is_wrong: bool,
    /// Some unexplained difference is in more than mtimes.
    pub(super) is_beyond_stamps: bool,
    /// A part that came to differ in this step, by noise.
    pub(super) first_noise: Option<&'a str>,
    /// All the parts whose content differs after this step.
    pub(super) in_content: Vec<&'a str>,
}

impl<'a> History<'a> {
    pub(super) fn new(steps: &'a [Step], window: &Range<SystemTime>) -> Self {
        let nanoseconds = |time: SystemTime| {
            time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128
        };
        let window = nanoseconds(window.start) - APART..nanoseconds(window.end) + APART;
        let mut history = Self { steps, standings: Vec::new() };
        for (number, step) in steps.iter().enumerate() {
            let standing = |(part, item): (&'a String, &'a Option<runahead_engine::Item>)| {
                let Some(item) = item else { return (&part[..], Standing::Removed) };
                let before =
                    number.checked_sub(1).filter(|&it| history.stamp(it, part) == item.modified);
                let modified = match (item.modified, before.map(|it| history.standing(it, part))) {
                    (None, _) => Modified::AsAtStart,
                    (_, Some(Standing::Present { modified, .. })) => modified,
                    (Some(stamp), _) if window.contains(&stamp) => Modified::InStep(number),
                    (Some(stamp), _) => Modified::SetTo(stamp),
                };
                (
                    &part[..],
                    Standing::Present {
                        attributes: &item.attributes,
                        content: &item.content,
                        modified,
                    },
                )
            };
            let standings = step.state.items.iter().map(standing).collect();
            history.standings.push(standings);
        }
        history
    }

    fn standing(&self, step: usize, part: &str) -> Standing<'a> {
        self.standings[step].get(part).copied().unwrap_or(Standing::AsAtStart)
    }

    fn stamp(&self, step: usize, part: &str) -> Option<i128> {
        self.steps[step].state.items.get(part)?.as_ref()?.modified
    }

    fn parts(&self, step: usize) -> impl Iterator<Item = &'a str> {
        self.standings[step].keys().copied()
    }

    /// Two parts that the reference stamped well apart and this run in the other order, one of them
    /// in this step.
    fn inversion(&self, reference: &Self, step: usize) -> Option<(&'a str, &'a str)> {
        let made_in = |part| match self.standing(step, part) {
            Standing::Present { modified: Modified::InStep(step), .. } => Some(step),
            _ => None,
        };
        let stamps = |part| {
            Some((reference.stamp(step, part)?, self.stamp(step, part)?, made_in(part)?, part))
        };
        let mut parts: Vec<_> = self.parts(step).filter_map(stamps).collect();
        parts.sort_unstable();
        let mut older = parts.iter().peekable();
        let mut newest_of_older: Option<&(i128, i128, usize, &str)> = None;
        parts.iter().find_map(|&(expected, stamp, made_in, part)| {
            while let Some(other) = older.next_if(|other| other.0 + APART <= expected) {
                newest_of_older = newest_of_older.filter(|it| it.1 > other.1).or(Some(other));
            }
            let &(_, other_stamp, other_made_in, other) = newest_of_older?;
            (other_stamp > stamp && made_in.max(other_made_in) == step).then_some((other, part))
        })
    }
}

pub(super) fn compare<'a>(
    run: &History<'a>,
    serial: &[History<'a>],
    step: usize,
) -> Differences<'a> {
    let mut serial = serial.iter().filter(|it| step < it.steps.len());
    let (Some(reference), mut differences) = (serial.next(), Differences::default()) else {
        return Differences::default();
    };
    let others: Vec<_> = serial.collect();
    let random_names = RandomNames::new(reference, &others, step);
    for part in run.parts(step).chain(reference.parts(step)).collect::<BTreeSet<_>>() {
        let both = |step| (run.standing(step, part), reference.standing(step, part));
        let (found, expected) = both(step);
        let facets = differing_facets(found, expected);
        if facets & CONTENT != 0 {
            differences.in_content.push(part);
        }
        if facets == 0
            || step.checked_sub(1).is_some_and(|before| both(before) == (found, expected))
        {
            continue;
        }
        let varying = others
            .iter()
            .fold(0, |sum, other| sum | differing_facets(other.standing(step, part), expected));
        let is_random =
            |part| reference.standing(step, part) == Standing::AsAtStart && random_names.fits(part);
        // A random name may happen to fall in a directory that an earlier step made.
        let has_random_child = || {
            let is_child = |it: &&str| it.rsplit_once('/').is_some_and(|(above, _)| above == part);
            run.parts(step).filter(is_child).any(is_random)
        };
        if facets & !varying == 0 || is_random(part) || (facets == MODIFIED && has_random_child()) {
            differences.first_noise.get_or_insert(part);
        } else {
            differences.is_beyond_stamps |= facets != MODIFIED;
            differences.unexplained.get_or_insert_with(|| {
                format!("{part} is {found:?}, but {expected:?} in a serial run")
            });
        }
    }
    if let Some((older, newer)) = run.inversion(reference, step) {
        // A pair that some serial run stamps close together or the other way round races by itself.
        let races = |other: &&History<'_>| {
            let gap = other.stamp(step, newer).zip(other.stamp(step, older)).map(|it| it.0 - it.1);
            gap.is_some_and(|gap| gap < APART) || other.inversion(reference, step).is_some()
        };
        if others.iter().any(races) {
            differences.first_noise.get_or_insert(newer);
        } else {
            differences.unexplained.get_or_insert_with(|| {
                format!("{older} is newer than {newer}, but older in a serial run")
            });
        }
    }
    differences.is_wrong = differences.unexplained.is_some();
    differences
}

const ATTRIBUTES: u8 = 1;
const CONTENT: u8 = 2;
const MODIFIED: u8 = 4;

fn differing_facets(one: Standing<'_>, other: Standing<'_>) -> u8 {
    use Standing::Present;
    match (one, other) {
        (
            Present { attributes: a, content: b, modified: c },
            Present { attributes: x, content: y, modified: z },
        ) => {
            (u8::from(a != x) * ATTRIBUTES)
                | (u8::from(b != y) * CONTENT)
                | (u8::from(c != z) * MODIFIED)
        }
        _ if one == other => 0,
        _ => ATTRIBUTES | CONTENT | MODIFIED,
    }
}

/// The paths that a step made in only some serial runs, such as those of `mktemp` or git's objects.
#[derive(Default)]
struct RandomNames<'a> {
    /// The directories that hold them.
    directories: BTreeSet<Vec<&'a str>>,
    /// For each shape of path, the deepest directory above all of them.
    shapes: BTreeMap<(usize, usize), Vec<&'a str>>,
}

impl<'a> RandomNames<'a> {
    fn new(reference: &History<'a>, others: &[&History<'a>], step: usize) -> Self {
        let mut names = Self::default();
        for (one, other) in
            others.iter().flat_map(|&other| [(reference, other), (other, reference)])
        {
            let is_new = |part| {
                step.checked_sub(1)
                    .is_none_or(|before| one.standing(before, part) != one.standing(step, part))
            };
            for part in one
                .parts(step)
                .filter(|&part| other.standing(step, part) == Standing::AsAtStart && is_new(part))
            {
                let directory = directory_of(part);
                let common = names.shapes.entry(shape(part)).or_insert(directory.clone());
                common.truncate(common.iter().zip(&directory).take_while(|(a, b)| a == b).count());
                names.directories.insert(directory);
            }
        }
        names
    }

    fn fits(&self, part: &str) -> bool {
        let directory = directory_of(part);
        self.directories.contains(&directory)
            || self.shapes.get(&shape(part)).is_some_and(|it| directory.starts_with(it))
    }
}

fn directory_of(part: &str) -> Vec<&str> {
    part.rsplit_once('/').map_or(Vec::new(), |(directory, _)| directory.split('/').collect())
}

fn shape(part: &str) -> (usize, usize) {
    (part.len(), part.matches('/').count())
}
