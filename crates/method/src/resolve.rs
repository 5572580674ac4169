//! Turns a method into the engine's settings and a recipe for its drafter.

use std::sync::Arc;
use std::time::Duration;

use runahead_drafters::Recipe;
use runahead_engine::{self as engine, Greedy, Settings};
use runahead_models::Endpoint;
use runahead_runlog::Setup;
use runahead_runtime::Failure;
use runahead_sandbox as sandbox;
use runahead_trajectory::Warn;

use crate::flags::spelling;
use crate::{DrafterName, Fidelity, History, LookAheadOn, Method, Mode, RankBy, Validator};

/// A method that is ready for one mode.
pub struct Resolved {
    /// The method with its file and its preset filled in.
    pub method: Method,
    pub settings: Settings,
    pub recipe: Recipe,
    pub validator: sandbox::Validator,
    /// The settings that the run folder's figures are labelled with.
    pub setup: Setup,
}

impl Method {
    /// Reads the files that the method names, and warns of settings that do nothing in this mode.
    /// Where the machine cannot fork, no call runs early.
    #[doc(hidden)]
    pub fn resolve(&self, mode: Mode, can_fork: bool, warn: Warn<'_>) -> Result<Resolved, Failure> {
        self.resolve_beside(None, mode, can_fork, warn)
    }

    /// Like [`Self::resolve`]. A drafter model without a URL of its own is served where `actor` is.
    #[doc(hidden)]
    pub fn resolve_beside(
        &self,
        actor: Option<&Endpoint>,
        mode: Mode,
        can_fork: bool,
        warn: Warn<'_>,
    ) -> Result<Resolved, Failure> {
        let given = self.clone().over(self.checked_file()?.unwrap_or_default());
        let preset = given.preset.map(|preset| Self::parse(preset.text())).transpose()?;
        let mut method = given.clone().over(preset.unwrap_or_default());
        method.check()?;
        mode.drop_unusable(&mut method, &given, warn);
        let mut used = given;
        mode.drop_unusable(&mut used, &Self::default(), warn);
        let mut settings = method.settings(mode);
        if !can_fork || method.drafter == Some(DrafterName::None) {
            settings.tool_slots = 0;
        }
        if settings.tool_slots == 0 && matches!(mode, Mode::RunShell | Mode::RunWorker) {
            // A live run without tool slots is serial, so that it costs no extra request.
            method = Self { drafter: Some(DrafterName::None), ..Self::default() }.over(method);
            (settings.actor_slots, method.drafter_model) = (1, None);
        }
        let validator = method.validator.unwrap_or(Validator::Traced);
        let setup = Setup {
            preset: method.preset.map(spelling),
            validator: spelling(validator),
            tuning: used.tuning(),
            ..Setup::new(&settings, mode.env(), method.drafter_label())
        };
        let validator = match validator {
            Validator::Traced => sandbox::Validator::Traced,
            Validator::CallOnly => sandbox::Validator::CallOnly,
            Validator::ContentHash => sandbox::Validator::ContentHash,
            Validator::RootHash => sandbox::Validator::RootHash,
            Validator::PathOverlap => sandbox::Validator::PathOverlap,
        };
        let recipe = method.recipe(actor, mode)?;
        Ok(Resolved { method, settings, recipe, validator, setup })
    }

    fn settings(&self, mode: Mode) -> Settings {
        let mut settings = Settings::speculative();
        settings.fidelity = match self.fidelity {
            None | Some(Fidelity::Exact) => engine::Fidelity::Exact,
            Some(Fidelity::Actions) => engine::Fidelity::Actions,
            Some(Fidelity::Macro) => engine::Fidelity::Macro,
        };
        settings.keeps_prose = self.history != Some(History::CallsOnly);
        settings.keeps_reasoning = !self.drop_reasoning;
        settings.actor_slots = self.actor_slots.unwrap_or(mode.actor_slots());
        settings.tool_slots = self.tool_slots.unwrap_or(settings.tool_slots);
        settings.max_extra_requests = self.max_extra_requests;
        settings.max_age = self.max_age.map_or(settings.max_age, Duration::from_secs_f64);
        settings.width = self.width.unwrap_or(settings.width);
        settings.depth = self.depth.unwrap_or(settings.depth);
        settings.min_request_chance =
            self.min_request_chance.unwrap_or(settings.min_request_chance);
        settings.min_tool_chance = self.min_tool_chance.unwrap_or(settings.min_tool_chance);
        if let Some(seconds) = self.guess_after {
            settings.guess_after = Duration::try_from_secs_f64(seconds).ok();
        }
        settings.asks_about_drafts = matches!(self.look_ahead_on, None | Some(LookAheadOn::Drafts));
        settings.asks_about_guesses = self.look_ahead_on != Some(LookAheadOn::RealResults);
        settings.policy =
            Arc::new(Greedy { ignores_duration: self.rank_by == Some(RankBy::Chance) });
        if mode == Mode::Proxy {
            // No call runs early there, so every result is guessed at once.
            (settings.tool_slots, settings.guess_after) = (0, Some(Duration::ZERO));
        }
        settings
    }

    /// Describes the settings that a run folder has no field of their own for.
    fn tuning(&self) -> String {
        let settings = [
            self.width.map(|width| format!("width {width}")),
            self.depth.map(|depth| format!("depth {depth}")),
            self.min_request_chance.map(|chance| format!("min request chance {chance}")),
            self.min_tool_chance.map(|chance| format!("min tool chance {chance}")),
            self.guess_after.map(|seconds| format!("guess after {seconds} s")),
            self.look_ahead_on.map(|choice| format!("look ahead on {}", spelling(choice))),
            self.rank_by.map(|choice| format!("rank by {}", spelling(choice))),
        ];
        Vec::from_iter(settings.into_iter().flatten()).join(", ")
    }
}
