//! What one node may ask of another, beside taking its mail.

use serde::{Deserialize, Serialize};

use super::{Access, AgentKey, AgentName};

/// In a `hello`: the speaker enforces `access`, and knows a model's names from a person's.
pub const ACCESS_FEATURE: &str = "access";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Request {
    /// Look for chats, then send the directory. With `beyond`, a hub first asks the nodes that the caller may reach.
    Discover {
        #[serde(default)]
        beyond: bool,
        /// The name that the caller looks for. Its bearers are listed even if not all agents fit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        name: Option<AgentName>,
    },
    Create(Create),
    Show {
        key: AgentKey,
    },
    Stop {
        key: AgentKey,
    },
}

impl Request {
    /// The feature without which a peer would do less than this asks, and what it would then leave out.
    pub fn needs(&self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Create(create) if create.by_agent || create.access.is_some() => {
                Some((ACCESS_FEATURE, "keep a chat within its access"))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Create {
    pub provider: String,
    pub name: AgentName,
    /// On the chat's node. Its user's home is the default, and the start of a relative path.
    #[serde(default)]
    pub cwd: Option<String>,
    #[serde(default)]
    pub model: Option<String>,
    #[serde(default)]
    pub access: Option<Access>,
    /// An agent asks, so the name is a model's. `Chats::create` sets it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_agent: bool,
}
