//! The MCP server. Its tools use the same library methods as the commands do.

mod agents;
mod call;
mod framing;
mod hints;
mod messages;
mod tools;

use std::{
    cell::Cell,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axiowl_core::{AgentName, Error, Node, Result, provider::Provider};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::{RequestContext, ServerInitializeError},
};

use tokio_util::sync::CancellationToken;

use crate::{VERSION, output::refusal};

/// How often, at most, a tool call restarts the workers that were killed.
const RESTART_EVERY: Duration = Duration::from_secs(1);

/// How the sender of a call is identified. What a model says about itself is never used.
#[derive(Clone)]
pub(crate) enum Client {
    /// The provider tells which of its chats is calling.
    Chats(&'static dyn Provider),
    /// Every call is from this mailbox.
    Mailbox(AgentName),
    Unknown,
}

struct Server {
    node: Node,
    client: Client,
    client_gone: CancellationToken,
    /// Calls run side by side, but sends are stored in the order in which they came.
    sending: Arc<tokio::sync::Mutex<()>>,
    last_restart: Mutex<Instant>,
    unwritten: framing::Unwritten,
}

impl Server {
    /// Whether it is time to restart workers. If it is, the next period begins.
    fn take_restart(&self) -> bool {
        let Ok(mut last) = self.last_restart.lock() else { return false };
        let is_due = last.elapsed() >= RESTART_EVERY;
        if is_due {
            *last = Instant::now();
        }
        is_due
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("axiowl", VERSION))
            .with_instructions(tools::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = serde_json::from_value(tools::catalogue(&self.node))
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = tools::find(&request.name)
            .ok_or_else(|| ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None))?;
        let began = Instant::now();
        let in_order =
            if request.name == tools::SEND { Some(Arc::clone(&self.sending).lock_owned().await) } else { None };
        let node = self.node.clone();
        let client = self.client.clone();
        let restarts_workers = self.take_restart();
        let meta = context.meta.0.0;
        let arguments = request.arguments.unwrap_or_default();
        let cancellations = [context.ct, self.client_gone.clone()];
        let unwritten = self.unwritten.clone();
        let request_id = serde_json::json!(context.id).to_string();
        let call = tokio::task::spawn_blocking(move || {
            // This process lives as long as its chat; the node's name and limits may have changed.
            let node = node.reopen()?;
            if restarts_workers {
                node.store().restart_overdue().ok();
            }
            tool.call(&call::Call {
                node: &node,
                client: &client,
                meta: &meta,
                arguments: &arguments,
                began,
                in_order: Cell::new(in_order),
                cancellations,
                keep: &|handouts| unwritten.keep(&request_id, handouts),
            })
        });
        Ok(match call.await.map_err(|error| ErrorData::internal_error(error.to_string(), None))? {
            Ok(value) => CallToolResult::structured(value),
            Err(error) => CallToolResult::structured_error(refusal(&hints::for_a_model(error))),
        }
        .into())
    }
}

/// Serves until standard input ends.
pub(crate) fn serve(node: &Node, client: Client) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let client_gone = CancellationToken::new();
    let unwritten = framing::Unwritten::default();
    let (transport, writer) =
        framing::stdio(runtime.handle(), node.limits().frame_bytes, client_gone.clone(), unwritten.clone());
    let server = Server {
        node: node.clone().serving_a_model(),
        client,
        client_gone,
        sending: Arc::default(),
        last_restart: Instant::now().into(),
        unwritten: unwritten.clone(),
    };
    let served = runtime.block_on(async {
        match server.serve(transport).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|error| Error::invalid(error.to_string())),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(Error::invalid(format!("the MCP client did not start a session: {error}"))
                .hint("send `initialize` first")),
        }
    });
    runtime.shutdown_background();
    writer.join().ok();
    unwritten.release_all();
    served
}
