//! The tokio runtime that an SSH connection or the listener runs on.

use tokio::runtime::{Builder, Handle, Runtime};

/// A runtime that does not wait for its tasks, such as a name lookup that hangs, when it is dropped.
pub(super) struct Background {
    runtime: Option<Runtime>,
    pub handle: Handle,
}

impl Background {
    pub(super) fn new() -> std::io::Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let handle = runtime.handle().clone();
        Ok(Self { runtime: Some(runtime), handle })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
