//! Keeps credentials out of the environment of every tool.

use std::collections::BTreeMap;

use runahead_trajectory::Trajectory;

/// Parts of a name that mark its value as secret, wherever they stand in it.
const SECRET_PARTS: &[&str] = &[
    "KEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "COOKIE",
    "BEARER",
];

/// The same, but only as a whole word: `GIT_AUTHOR_NAME` and `PATH` are no secrets.
const SECRET_WORDS: &[&str] = &["AUTH", "AUTHORIZATION", "PASS", "PAT", "JWT", "DSN", "HEADERS"];

/// This process's variables, less those that look like credentials.
pub fn harmless_variables() -> BTreeMap<String, String> {
    let text = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    text.filter(|(name, value)| !is_secret(name, value)).collect()
}

/// For storing: a log may have recorded the variables of its commands.
pub fn without_secrets(mut trajectory: Trajectory) -> Trajectory {
    trajectory.shell.variables.retain(|name, value| !is_secret(name, value));
    trajectory
}

/// Whether a variable looks like a credential.
pub fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let has_login =
        |rest: &str| rest.split('/').next().is_some_and(|authority| authority.contains('@'));
    SECRET_PARTS.iter().any(|part| name.contains(part))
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
