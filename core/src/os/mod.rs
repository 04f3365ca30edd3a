//! The operating system: durable writes, locks, local sockets, clocks and processes. All platform code is here.

mod bell;
mod child;
mod eager_file;
mod environment;
pub(crate) mod failpoint;
mod files;
pub(crate) mod git;
mod lock;
mod piped;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod platform;
mod process;
pub mod processes;
mod signs;
pub mod terminal;
pub mod time;
mod waiter;

pub(crate) use bell::Listener;
pub use bell::{Bell, Signal, Subscription};
pub use child::{Child, Output};
pub(crate) use eager_file::EagerFile;
pub use environment::Environment;
pub(crate) use environment::look_up;
pub use files::{
    Replacement, create_folders, in_folder, is_read_only, is_same_path, list, optional, overwrite, replace,
};
pub(crate) use files::{replace_with, sync_all, touch};
pub use lock::{Lock, is_locked};
pub use piped::{Ending, Piped, Reaper, split_command};
#[cfg(windows)]
pub use platform::listen_on_pipe;
pub use platform::{Socket, account, command_of_line, connect, rerun_without_elevation, spawn_detached};
pub(crate) use platform::{
    Watch, boot_id, change_stamp, file_identity, is_executable, is_on_network, is_private, machine_id, make_executable,
    make_private, open_and_locate, rename, sync_folder,
};
pub use process::Process;
pub use signs::Signs;
pub use waiter::Waiter;
