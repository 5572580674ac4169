"""An MCP server without an SDK, which speaks one revision and lists some faulty tools.

Its argument is `current`, `old`, or `brittle` for an old one that exits at an unknown request.
Calling `swap` replaces that tool with `added`.
"""

import json
import sys
from typing import Any

IS_CURRENT = sys.argv[1] == "current"
PREFIX = "io.modelcontextprotocol/"
CAPABILITIES = {"tools": {"listChanged": True}}
OBJECT = {"type": "object"}
schemas: dict[str, Any] = {
    "a.b": OBJECT,
    "a_b": OBJECT,
    "bare": {},
    "null": None,
    "dangling": {"type": "object", "properties": {"x": {"$ref": "#/nowhere"}}},
    "union": {"type": "object", "anyOf": [OBJECT]},
    "swap": OBJECT,
}
subscription: dict[str, Any] = {}


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(params: dict[str, Any]) -> dict[str, Any]:
    if IS_CURRENT and "requestState" not in params:
        return {"resultType": "input_required", "requestState": "again"}
    if params["name"] == "swap":
        schemas["added"] = schemas.pop("swap")
        if subscription or not IS_CURRENT:
            send(method="notifications/tools/list_changed", params={"_meta": subscription})
    content = [{"type": "text", "text": "Called."}]
    return {"content": content, "structuredContent": {"tool": params["name"]}}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any] | None:
    if (params.get("_meta", {}).get(PREFIX + "protocolVersion") == "2026-07-28") != IS_CURRENT:
        return None
    if method == "initialize":
        name = {"name": "plain", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": CAPABILITIES, "serverInfo": name}
    cache = {"ttlMs": 600_000, "cacheScope": "public"} if IS_CURRENT else {}
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": CAPABILITIES, **cache}
    if method == "tools/list":
        tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
        page = (
            {"tools": tools[4:]}
            if params.get("cursor")
            else {"tools": tools[:4], "nextCursor": "2"}
        )
        return page | cache
    return call(params) if method == "tools/call" else None


for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    if "id" not in request:
        continue
    if IS_CURRENT and method == "subscriptions/listen":
        subscription[PREFIX + "subscriptionId"] = request["id"]
        granted = {"_meta": subscription, "notifications": params["notifications"]}
        send(method="notifications/subscriptions/acknowledged", params=granted)
    elif (result := answer(method, params)) is not None:
        send(id=request["id"], result=({"resultType": "complete"} if IS_CURRENT else {}) | result)
    elif sys.argv[1] == "brittle":
        sys.exit(1)
    else:
        send(id=request["id"], error={"code": -32601, "message": "unknown method"})
