//! A real VS Code (code-server) in headless Chromium. A scripted chat participant answers in Copilot's place.

mod agent_host;
mod bridge;
mod copilot_backed;
mod native;
mod rig;
