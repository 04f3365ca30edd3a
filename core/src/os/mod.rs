//! The only home of durable writes, locks, local sockets, spawning and detaching.

mod bell;
mod child;
pub(crate) mod failpoint;
mod files;
mod lock;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod process;
pub mod terminal;

pub(crate) use bell::Bells;
pub use bell::{Bell, Signal, Subscription};
pub use child::{Child, Output};
pub use files::{create_folders, list, optional, overwrite, replace};
pub(crate) use files::{in_folder, mark, touch};
pub use lock::{Lock, is_locked};
#[cfg(windows)]
pub use platform::listen_on_pipe;
pub use platform::{Socket, account, connect, spawn_detached};
pub(crate) use platform::{boot_id, is_private, machine_id, make_private, sync_folder};
pub use process::Process;
