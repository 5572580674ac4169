//! Knows how each agent starts its commands, and where it sends its requests.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Agent {
    ClaudeCode,
    Codex,
    Opencode,
    Pi,
    Unknown,
}

/// The variable through which an agent's commands are reached.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Entry {
    /// The agent starts the shell that this variable names.
    Shell(&'static str),
    /// The agent starts bash itself, and bash first reads the file that `BASH_ENV` names.
    BashEnv,
}

impl Agent {
    pub(crate) fn of(program: &OsStr) -> Self {
        match Path::new(program).file_stem().and_then(OsStr::to_str) {
            Some("claude") => Self::ClaudeCode,
            Some("codex") => Self::Codex,
            Some("opencode") => Self::Opencode,
            Some("pi") => Self::Pi,
            _ => Self::Unknown,
        }
    }

    pub(crate) fn entry(self) -> Entry {
        match self {
            Self::ClaudeCode => Entry::Shell("CLAUDE_CODE_SHELL"),
            Self::Codex | Self::Pi => Entry::BashEnv,
            Self::Opencode | Self::Unknown => Entry::Shell("SHELL"),
        }
    }

    /// Lists the variables that can send the agent's requests elsewhere, each with its present URL.
    pub(crate) fn base_urls(self) -> Vec<(&'static str, String)> {
        let given = |name| env::var(name).ok().filter(|url| !url.is_empty());
        let usual = (self == Self::ClaudeCode).then(|| "https://api.anthropic.com".into());
        // The proxy would be an outside host to the user's own HTTP proxy.
        let has_http_proxy = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"]
            .into_iter()
            .any(|name| given(name).is_some());
        let urls = [("ANTHROPIC_BASE_URL", usual), ("OPENAI_BASE_URL", None)].into_iter();
        urls.filter(|_| !has_http_proxy)
            .filter_map(|(name, usual)| Some((name, given(name).or(usual)?)))
            .collect()
    }

    /// Claude Code touches a folder in here before each command, and puts that folder on `PATH`.
    pub(crate) fn touched_folders(self) -> Vec<PathBuf> {
        let settings = env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
        let settings = settings.or_else(|| Some(env::home_dir()?.join(".claude")));
        Vec::from_iter(settings.filter(|_| self == Self::ClaudeCode).map(|at| at.join("rm-guard")))
    }

    /// Says why no command of this agent may have reached the service.
    pub(crate) fn why_unreached(self) -> &'static str {
        match self {
            Self::ClaudeCode => {
                "Claude Code must use bash, with its own sandbox off, and in the workspace."
            }
            Self::Codex => {
                "Codex's sandbox lets no command reach runahead, which leaves that sandbox in force. Commands are served only under `--sandbox danger-full-access`, in bash."
            }
            Self::Opencode => {
                "opencode must take its shell from SHELL, and not from `shell` in opencode.json."
            }
            Self::Pi => "pi must use bash, in the workspace.",
            Self::Unknown => {
                "Have the agent run `$SHELL -c COMMAND` or `runahead sh -c COMMAND`, in the workspace."
            }
        }
    }
}
