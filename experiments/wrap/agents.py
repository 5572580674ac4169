"""Installs real coding agents, and says how each is started against a loopback model."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from scripted_model import Call

NODE = "node@22.24.0"
TASK = "Mend the project."


@dataclass
class Agent:
    package: str
    arguments: list[str]
    run: Callable[[str], Call]
    read: Callable[[str], Call]
    edit: Callable[[str, str, str], Call]
    # In the values of these two, URL stands for the model's address.
    variables: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)


def patch(path: str, old: str, new: str) -> Call:
    text = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
    return Call("apply_patch", text)


CODEX_SETTINGS = """model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
[analytics]
enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "URL/v1"
env_key = "SCRIPTED_KEY"
"""

OPENCODE_PROVIDER = {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": "URL/v1", "apiKey": "none"},
    "models": {"m": {"name": "m"}},
}
OPENCODE_SETTINGS = {"model": "scripted/m", "provider": {"scripted": OPENCODE_PROVIDER}}
OPENCODE_ONLINE = ["AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH", "SHARE"]

PI_PROVIDER = {
    "api": "openai-completions",
    "baseUrl": "URL/v1",
    "apiKey": "none",
    "models": [{"id": "m"}],
}

AGENTS = {
    "claude": Agent(
        "@anthropic-ai/claude-code@2.1.358",
        ["-p", TASK, "--permission-mode", "default", "--allowedTools", "Bash,Edit,Read"],
        run=lambda line: Call("Bash", {"command": line}),
        read=lambda path: Call("Read", {"file_path": path}),
        edit=lambda path, old, new: Call(
            "Edit", {"file_path": path, "old_string": old, "new_string": new}
        ),
        variables={
            "ANTHROPIC_BASE_URL": "URL",
            "ANTHROPIC_API_KEY": "none",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
    ),
    "codex": Agent(
        "@openai/codex@0.177.3",
        ["exec", TASK, "--sandbox", "danger-full-access"],
        run=lambda line: Call("exec_command", {"cmd": line, "yield_time_ms": 30000}),
        read=lambda path: Call("exec_command", {"cmd": f"cat {path}"}),
        edit=patch,
        variables={"SCRIPTED_KEY": "none"},
        settings={".codex/config.toml": CODEX_SETTINGS},
    ),
    "opencode": Agent(
        "opencode-ai@1.19.5",
        ["run", TASK],
        run=lambda line: Call("bash", {"command": line}),
        read=lambda path: Call("read", {"filePath": path}),
        edit=lambda path, old, new: Call(
            "edit", {"filePath": path, "oldString": old, "newString": new}
        ),
        variables={f"OPENCODE_DISABLE_{feature}": "1" for feature in OPENCODE_ONLINE}
        | {"npm_config_offline": "true", "npm_config_fetch_retries": "0"},
        settings={".config/opencode/opencode.json": json.dumps(OPENCODE_SETTINGS)},
    ),
    "pi": Agent(
        "@mariozechner/pi-coding-agent@0.73.1",
        ["--provider", "scripted", "--model", "m", "-p", TASK],
        run=lambda line: Call("bash", {"command": line}),
        read=lambda path: Call("read", {"path": path}),
        edit=lambda path, old, new: Call(
            "edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}
        ),
        variables={"PI_OFFLINE": "1"},
        settings={".pi/agent/models.json": json.dumps({"providers": {"scripted": PI_PROVIDER}})},
    ),
}


def install(folder: Path, names: list[str]) -> Path:
    """Returns the folder of the programs. No agent that the machine already has is ever used."""
    programs = folder / "node_modules/.bin"
    if missing := [AGENTS[name].package for name in names if not (programs / name).exists()]:
        npm = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", str(folder)]
        subprocess.run([*npm, NODE, *missing], check=True)
    return programs
