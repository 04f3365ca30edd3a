//! Places at which a test can have the process die. Only a debug build has them.

/// Names a step between two durable changes.
macro_rules! failpoint {
    ($($name:tt)*) => {
        #[cfg(debug_assertions)]
        $crate::os::failpoint::pass(format_args!($($name)*));
    };
}
pub(crate) use failpoint as step;

/// Records that a step was reached, and dies there if a test asks for that.
///
/// `AXIOWL_FAILPOINTS` names a folder. Each step is appended to the file `passed` in it, as `NAME #COUNT`. If the file
/// `kill` holds the same text, the process aborts. If it holds `panic NAME #COUNT`, the process panics.
#[cfg(debug_assertions)]
pub(crate) fn pass(name: std::fmt::Arguments) {
    let Some(folder) = std::env::var_os("AXIOWL_FAILPOINTS").map(std::path::PathBuf::from) else { return };
    let _lock = super::Lock::wait(&folder.join("lock"));
    let [passed, kill] = ["passed", "kill"].map(|file| fs_err::read_to_string(folder.join(file)).unwrap_or_default());
    let prefix = format!("{name} #");
    let step = format!("{prefix}{}", passed.lines().filter(|line| line.starts_with(&prefix)).count() + 1);
    fs_err::write(folder.join("passed"), format!("{passed}{step}\n")).ok();
    assert!(kill != format!("panic {step}"), "a test asked for a panic");
    if step == kill {
        fs_err::write(folder.join("killed"), name.to_string()).ok();
        std::process::abort();
    }
}
