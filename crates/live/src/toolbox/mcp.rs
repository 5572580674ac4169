//! Connects to MCP servers over stdio or HTTP, and calls their tools.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use rmcp::model::{CallToolRequestParams, CallToolResult};
use rmcp::service::{RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{Peer, ServiceError, ServiceExt};
use runahead_audit::TIMED_OUT;
use runahead_environments::shell_without_secrets;
use runahead_models::Tool;
use runahead_runtime::Failure;
use runahead_trajectory::{Call, Observation};
use serde_json::json;

const START_LIMIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Servers {
    running: Vec<RunningService<RoleClient, ()>>,
    pub(crate) tools: Vec<Tool>,
    /// Each offered name maps to the index of the tool's server, and to the tool's name there.
    routes: HashMap<String, (usize, String)>,
}

impl Servers {
    /// `address` is a URL, or a command for `sh`, which gets `variables` but no key of ours.
    pub(crate) async fn add(
        &mut self,
        name: &str,
        address: &str,
        variables: &BTreeMap<String, String>,
    ) -> Result<(), Failure> {
        let started = async {
            let service = connect(name, address, variables).await?;
            let tools = service.list_all_tools().await?;
            Ok::<_, Box<dyn std::error::Error>>((service, tools))
        };
        let started = tokio::time::timeout(START_LIMIT, started)
            .await
            .unwrap_or_else(|error| Err(error.into()));
        // The address is cut out of the message, because it may hold a key.
        let failed = |error: Box<dyn std::error::Error>| {
            let cause = error.to_string().replace(address, "…");
            Failure::new(format!("the MCP server {name} did not start: {cause}"))
        };
        let (service, tools) = started.map_err(failed)?;
        for tool in tools {
            // Providers take only these characters in a name, and at most 64.
            let is_foreign = |letter: char| !letter.is_ascii_alphanumeric() && letter != '-';
            let mut offered = format!("mcp__{name}__{}", tool.name).replace(is_foreign, "_");
            offered.truncate(64);
            self.routes.insert(offered.clone(), (self.running.len(), tool.name.to_string()));
            let description = tool.description.unwrap_or_default().into();
            let parameters = json!(*tool.input_schema);
            self.tools.push(Tool { name: offered, description, parameters });
        }
        self.running.push(service);
        Ok(())
    }

    pub(super) fn has(&self, call: &Call) -> bool {
        self.routes.contains_key(call.name())
    }

    /// Calls a tool. `Err` holds a failure of the server, worded as a result. A tool's own error is
    /// `Ok`.
    pub(super) fn call(
        &self,
        call: &Call,
        limit: Duration,
    ) -> impl Future<Output = Result<Observation, Observation>> + use<> {
        let (server, name) = &self.routes[call.name()];
        let peer: Peer<RoleClient> = self.running[*server].peer().clone();
        let arguments = call.arguments().as_object().cloned().unwrap_or_default();
        let request = CallToolRequestParams::new(name.clone()).with_arguments(arguments);
        async move {
            let (content, code) = match tokio::time::timeout(limit, peer.call_tool(request)).await {
                Ok(Ok(result)) => return Ok(observation(&result)),
                Ok(Err(ServiceError::McpError(error))) => (error.message, 1),
                // A transport's error is not passed on, because it may quote the address.
                Ok(Err(_)) => ("The tool's server cannot be reached.".into(), 1),
                Err(_) => (
                    "The tool did not answer in time, and may still take effect.".into(),
                    TIMED_OUT,
                ),
            };
            Err(Observation { content: content.into(), exit_code: Some(code) })
        }
    }

    pub(crate) async fn close(self) {
        for service in self.running {
            let _ = service.cancel().await;
        }
    }
}

async fn connect(
    name: &str,
    address: &str,
    variables: &BTreeMap<String, String>,
) -> Result<RunningService<RoleClient, ()>, Box<dyn std::error::Error>> {
    let url = reqwest::Url::parse(address).ok().filter(|url| url.scheme().starts_with("http"));
    let Some(url) = url else {
        let mut shell = tokio::process::Command::from(shell_without_secrets(address));
        shell.envs(variables);
        return Ok(().serve(TokioChildProcess::new(shell)?).await?);
    };
    let mut config = StreamableHttpClientTransportConfig::with_uri(address);
    config.auth_header =
        std::env::var(format!("MCP_{}_TOKEN", name.to_uppercase().replace('-', "_"))).ok();
    let client = runahead_models::http_client(&url)?;
    Ok(().serve(StreamableHttpClientTransport::with_client(client, config)).await?)
}

fn observation(result: &CallToolResult) -> Observation {
    let text = |block| {
        let block = json!(block);
        let text =
            block["text"].as_str().or(block["resource"]["text"].as_str()).or(block["uri"].as_str());
        let left_out = || format!("[content of type {} was left out]", block["type"]);
        text.map_or_else(left_out, String::from)
    };
    let content = match &result.structured_content {
        Some(structured) if result.content.is_empty() => structured.to_string(),
        _ => Vec::from_iter(result.content.iter().map(text)).join("\n"),
    };
    Observation { content: content.into(), exit_code: (result.is_error == Some(true)).then_some(1) }
}
