//! Keeps credentials out of the environment of every tool.

use std::collections::BTreeMap;
use std::process::Command;

use runahead_trajectory::Trajectory;

/// A variable is secret if its name contains one of these words anywhere.
const SECRET_PARTS: &str = "KEY TOKEN SECRET PASSWORD PASSWD PASSPHRASE CREDENTIAL COOKIE BEARER";

/// These mark a secret only as whole words, because `GIT_AUTHOR_NAME` and `PATH` are no secrets.
const SECRET_WORDS: &[&str] = &["AUTH", "AUTHORIZATION", "PASS", "PAT", "JWT", "DSN", "HEADERS"];

/// Returns this process's variables, without those that look like credentials.
pub(crate) fn harmless_variables() -> BTreeMap<String, String> {
    let text = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    text.filter(|(name, value)| !is_secret(name, value)).collect()
}

/// Makes a command that runs `script` with `sh`, and gives it no variable that looks like a credential.
pub fn shell_without_secrets(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).env_clear().envs(harmless_variables());
    shell
}

/// Makes a trajectory safe to store, since a log may have recorded the variables of its commands.
pub fn without_secrets(mut trajectory: Trajectory) -> Trajectory {
    trajectory.shell.variables.retain(|name, value| !is_secret(name, value));
    trajectory
}

/// Returns whether a variable looks like a credential.
pub fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let has_login =
        |rest: &str| rest.split('/').next().is_some_and(|authority| authority.contains('@'));
    SECRET_PARTS.split(' ').any(|part| name.contains(part))
        || name.split('_').any(|word| SECRET_WORDS.contains(&word))
        || value.split("://").skip(1).any(has_login)
        || value.starts_with("sk-")
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    #[test]
    fn credentials_are_told_from_settings() {
        for name in
            ["OPENAI_API_KEY", "hf_token", "AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "PGPASSWORD"]
        {
            assert!(is_secret(name, "x"), "{name}");
        }
        assert!(is_secret("PIP_INDEX_URL", "https://me:pw@example.com/simple"));
        assert!(is_secret("OPENAI", "sk-abc"));
        for name in ["PATH", "GIT_AUTHOR_NAME", "PYTHONPATH", "LANG"] {
            assert!(!is_secret(name, "https://example.com/@me"), "{name}");
        }
    }
}
