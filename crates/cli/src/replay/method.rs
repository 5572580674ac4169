//! A method is a drafter, a validator and the engine's settings. Presets are the published ones.

use std::time::Duration;

use anyhow::{Result, bail};
use runahead_drafters::{Recipe, Source};
use runahead_engine::{Fidelity, Settings};
use runahead_macros::Library;
use runahead_replay::MacroSource;

use super::arguments::{
    self, DrafterName, FidelityName, PresetName, SourceName, ValidatorName, spelling,
};
use crate::flags::History;
use crate::text;

pub(super) struct Method {
    drafter: DrafterName,
    pub(super) validator: ValidatorName,
    pub(super) settings: Settings,
}

impl Method {
    /// docs/methods.md says how each differs from its paper.
    fn preset(name: Option<PresetName>) -> Self {
        let mut method = Self {
            drafter: DrafterName::Default,
            validator: ValidatorName::Traced,
            settings: Settings::speculative(),
        };
        let Self { drafter, validator, settings: it } = &mut method;
        let patience = it.guess_after.take();
        match name {
            None => it.guess_after = patience,
            Some(PresetName::Serial) => *drafter = DrafterName::None,
            Some(PresetName::SpeculativeActions) => {
                (it.depth, it.width, it.actor_slots, it.min_request_chance) = (1, 3, 4, 0.0);
                *validator = ValidatorName::CallOnly;
            }
            Some(PresetName::Paste) => {
                (it.depth, it.asks_about_drafts, it.asks_about_guesses) = (1, false, false);
                (*drafter, *validator) = (DrafterName::Dataflow, ValidatorName::CallOnly);
            }
            Some(PresetName::BPaste) => {
                (it.depth, it.width, it.asks_about_drafts, it.asks_about_guesses) =
                    (3, 4, false, false);
                (*drafter, *validator) = (DrafterName::Dataflow, ValidatorName::CallOnly);
            }
            Some(PresetName::Smc) => {
                (it.depth, it.width, it.actor_slots, it.min_request_chance) = (5, 1, 2, 0.0);
                (it.fidelity, *validator) = (Fidelity::Macro, ValidatorName::RootHash);
            }
            Some(PresetName::Aospec) => {
                (it.depth, it.asks_about_drafts, it.guess_after) = (1, false, Some(Duration::ZERO));
                (it.actor_slots, *validator) = (2, ValidatorName::RootHash);
            }
            Some(PresetName::Tomasu) => {
                (it.depth, it.width, it.tool_slots, it.guess_after) = (6, 1, 8, patience);
                (it.asks_about_drafts, it.asks_about_guesses) = (false, false);
            }
        }
        method
    }

    pub(super) fn from_flags(flags: &arguments::Method) -> Self {
        let Self { drafter, validator, mut settings } = Self::preset(flags.preset);
        let drafter = flags
            .drafter
            .or(flags.drafter_command.as_ref().map(|_| DrafterName::Default))
            .unwrap_or(drafter);
        settings.fidelity = flags.fidelity.map_or(settings.fidelity, |name| match name {
            FidelityName::Exact => Fidelity::Exact,
            FidelityName::Actions => Fidelity::Actions,
            FidelityName::Macro => Fidelity::Macro,
        });
        settings.keeps_prose = flags.history == History::Full;
        settings.keeps_reasoning = !flags.drop_reasoning;
        settings.actor_slots = flags.actor_slots.unwrap_or(settings.actor_slots);
        settings.tool_slots = if drafter == DrafterName::None {
            0
        } else {
            flags.tool_slots.unwrap_or(settings.tool_slots)
        };
        settings.max_extra_requests = flags.max_extra_requests;
        settings.max_age = Duration::from_secs_f64(flags.max_age);
        Self { drafter, validator: flags.validator.unwrap_or(validator), settings }
    }

    pub(super) fn recipe(&self, flags: &arguments::Method) -> Result<Recipe> {
        let only = |sources: &[Source]| Recipe::Learned(sources.into());
        Ok(match (self.drafter, &flags.drafts, &flags.drafter_command) {
            (DrafterName::Scripted, Some(path), _) => {
                Recipe::Scripted(text::read(path, |text| serde_json::from_str(text))?)
            }
            (_, Some(_), _) => bail!("--drafts needs --drafter scripted"),
            (_, _, Some(command)) => Recipe::Command(command.clone()),
            (DrafterName::None | DrafterName::Scripted | DrafterName::Macros, ..) => Recipe::None,
            (DrafterName::Oracle, ..) => Recipe::Oracle,
            (DrafterName::Transitions, ..) => only(&[Source::Transitions]),
            (DrafterName::Episodes, ..) => only(&[Source::Episodes]),
            (DrafterName::Context, ..) => only(&[Source::Context]),
            (DrafterName::Dataflow, ..) => only(&[Source::Dataflow]),
            (DrafterName::Repeats, ..) => only(&[Source::Repeats]),
            (DrafterName::Memory, ..) => {
                only(&[Source::Transitions, Source::Episodes, Source::Suppression])
            }
            (DrafterName::Default, ..) => {
                let mut sources = Vec::from(Source::DEFAULT);
                sources.retain(|&it| !flags.without.iter().any(|&name| source(name) == it));
                sources.extend(flags.with.iter().map(|&name| source(name)));
                Recipe::Learned(sources)
            }
        })
    }

    pub(super) fn macros(&self, flags: &arguments::Method) -> Result<MacroSource> {
        let given = flags.macros.as_deref().map(|path| {
            text::read(path, |text| Library::from_json(text).map_err(anyhow::Error::msg))
        });
        let are_needed =
            self.settings.fidelity == Fidelity::Macro || self.drafter == DrafterName::Macros;
        Ok(match given.transpose()? {
            _ if self.drafter == DrafterName::None => MacroSource::None,
            Some(library) => MacroSource::Given(library.into()),
            None if are_needed => MacroSource::Mined,
            None => MacroSource::None,
        })
    }

    /// An outside drafter's command is left out, since it may hold a key.
    pub(super) fn drafter_name(&self, flags: &arguments::Method) -> String {
        let name =
            if flags.drafter_command.is_some() { "command".into() } else { spelling(self.drafter) };
        let added = flags.with.iter().map(|&source| format!(" with {}", spelling(source)));
        let with = flags.macros.iter().map(|_| " with macros".into()).chain(added);
        let without = flags.without.iter().map(|&source| format!(" without {}", spelling(source)));
        [name].into_iter().chain(with).chain(without).collect()
    }
}

fn source(name: SourceName) -> Source {
    match name {
        SourceName::Transitions => Source::Transitions,
        SourceName::Episodes => Source::Episodes,
        SourceName::Context => Source::Context,
        SourceName::Dataflow => Source::Dataflow,
        SourceName::Repeats => Source::Repeats,
        SourceName::Suppression => Source::Suppression,
    }
}
