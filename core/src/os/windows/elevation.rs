//! Giving up an administrator's rights. An administrator's SSH session has them all, and a turn that a message starts
//! must not inherit them.

#![expect(unsafe_code, reason = "std cannot start a program with another token")]

use std::{
    io,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    process::Command,
    ptr::{self, null, null_mut},
};

use widestring::{U16CStr, U16CString, u16cstr};
use windows_sys::Win32::{
    Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation},
    Security::{
        Authorization::ConvertStringSidToSidW, CheckTokenMembership, CreateRestrictedToken, DISABLE_MAX_PRIVILEGE,
        DuplicateToken, GetLengthSid, GetTokenInformation, LUA_TOKEN, SID_AND_ATTRIBUTES, SecurityIdentification,
        SetTokenInformation, TOKEN_ADJUST_DEFAULT, TOKEN_ASSIGN_PRIMARY, TOKEN_DEFAULT_DACL, TOKEN_DUPLICATE,
        TOKEN_MANDATORY_LABEL, TOKEN_QUERY, TokenDefaultDacl, TokenElevationType, TokenElevationTypeFull,
        TokenIntegrityLevel,
    },
    System::{
        Console::{GetConsoleCP, GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE},
        Threading::{
            CreateProcessAsUserW, DETACHED_PROCESS, GetExitCodeProcess, INFINITE, PROCESS_INFORMATION,
            STARTF_USESTDHANDLES, STARTUPINFOW, WaitForSingleObject,
        },
    },
};

use super::{
    access::{self, Allocated},
    check, spawn,
};

const ADMINISTRATORS: &U16CStr = u16cstr!("S-1-5-32-544");
const MEDIUM_INTEGRITY: &U16CStr = u16cstr!("S-1-16-8192");
const IS_INTEGRITY_LEVEL: u32 = 0x20;

/// If this process has an administrator's rights, runs it again without them, and returns that run's exit code.
///
/// With User Account Control off, the whole desktop has those rights, and a worker needs them to reach its chats. Only
/// a process that serves peers gives them up even then.
pub fn rerun_without_elevation(serves_peers: bool) -> io::Result<Option<u8>> {
    let token = access::own_token(TOKEN_QUERY | TOKEN_DUPLICATE | TOKEN_ASSIGN_PRIMARY | TOKEN_ADJUST_DEFAULT)?;
    if !is_administrator(&token)? || !(serves_peers || was_elevated_on_request(&token)) {
        return Ok(None);
    }
    let mut again = Command::new(std::env::current_exe()?);
    let code = run_as(&as_plain_user(&token)?, again.args(std::env::args_os().skip(1)))?;
    Ok(Some(code.try_into().unwrap_or(1)))
}

fn group(id: &U16CStr) -> io::Result<Allocated> {
    let mut group = Allocated(null_mut());
    // SAFETY: the text ends in a zero.
    check(unsafe { ConvertStringSidToSidW(id.as_ptr(), &mut group.0) }).map(|()| group)
}

fn is_administrator(token: &OwnedHandle) -> io::Result<bool> {
    let administrators = group(ADMINISTRATORS)?;
    let mut copy = null_mut();
    let mut is_member = 0;
    // SAFETY: the copy is checked and then owned here.
    unsafe {
        check(DuplicateToken(token.as_raw_handle(), SecurityIdentification, &mut copy))?;
        let copy = OwnedHandle::from_raw_handle(copy);
        check(CheckTokenMembership(copy.as_raw_handle(), administrators.0, &mut is_member))?;
    }
    Ok(is_member != 0)
}

fn was_elevated_on_request(token: &OwnedHandle) -> bool {
    let mut kind = 0;
    let mut length = 0;
    let size = size_of_val(&kind) as u32;
    let into = ptr::from_mut(&mut kind).cast();
    // SAFETY: the call writes one number.
    unsafe { GetTokenInformation(token.as_raw_handle(), TokenElevationType, into, size, &mut length) };
    kind == TokenElevationTypeFull
}

/// A copy of the token without an administrator's rights, like the one that the same user's desktop has.
fn as_plain_user(token: &OwnedHandle) -> io::Result<OwnedHandle> {
    let administrators = group(ADMINISTRATORS)?;
    let medium = group(MEDIUM_INTEGRITY)?;
    let mut plain = null_mut();
    let denied = SID_AND_ATTRIBUTES { Sid: administrators.0, Attributes: 0 };
    let label = TOKEN_MANDATORY_LABEL { Label: SID_AND_ATTRIBUTES { Sid: medium.0, Attributes: IS_INTEGRITY_LEVEL } };
    // SAFETY: the new token is checked and then owned here, and all that the calls read outlives them.
    let plain = unsafe {
        let flags = DISABLE_MAX_PRIVILEGE | LUA_TOKEN;
        check(CreateRestrictedToken(token.as_raw_handle(), flags, 1, &denied, 0, null(), 0, null(), &mut plain))?;
        let plain = OwnedHandle::from_raw_handle(plain);
        let size = size_of_val(&label) as u32 + GetLengthSid(medium.0);
        check(SetTokenInformation(plain.as_raw_handle(), TokenIntegrityLevel, ptr::from_ref(&label).cast(), size))?;
        plain
    };
    // By default, an object that an administrator creates admits only administrators. Without this change, the new
    // process would not be allowed to open itself.
    access::with_list(&access::for_this_user("")?, |list| {
        let default = TOKEN_DEFAULT_DACL { DefaultDacl: list };
        let from = ptr::from_ref(&default).cast();
        let size = size_of_val(&default) as u32;
        // SAFETY: the list outlives the call, which copies it.
        check(unsafe { SetTokenInformation(plain.as_raw_handle(), TokenDefaultDacl, from, size) })?;
        Ok(())
    })?;
    if is_administrator(&plain)? {
        return Err(io::Error::other("this process could not give up an administrator's rights"));
    }
    Ok(plain)
}

/// Runs a program to its end, with our variables and standard streams.
fn run_as(token: &OwnedHandle, command: &Command) -> io::Result<u32> {
    let program = U16CString::from_os_str_truncate(command.get_program());
    let mut line = spawn::command_line(command);
    let mut started = PROCESS_INFORMATION::default();
    let mut code = 0;
    // SAFETY: all that the calls read outlives them, and the new handles are checked and then owned here.
    unsafe {
        let streams = [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE].map(|stream| GetStdHandle(stream));
        streams.iter().for_each(|stream| _ = SetHandleInformation(*stream, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT));
        let startup = STARTUPINFOW {
            cb: size_of::<STARTUPINFOW>() as u32,
            dwFlags: STARTF_USESTDHANDLES,
            hStdInput: streams[0],
            hStdOutput: streams[1],
            hStdError: streams[2],
            ..Default::default()
        };
        // The child of a process that has no console would open a window for one.
        let flags = if GetConsoleCP() == 0 { DETACHED_PROCESS } else { 0 };
        let token = token.as_raw_handle();
        let program = program.as_ptr();
        let line = line.as_mut_ptr();
        check(CreateProcessAsUserW(
            token,
            program,
            line,
            null(),
            null(),
            1,
            flags,
            null(),
            null(),
            &startup,
            &mut started,
        ))?;
        let process = spawn::own(&started);
        WaitForSingleObject(process.as_raw_handle(), INFINITE);
        check(GetExitCodeProcess(process.as_raw_handle(), &mut code))?;
    }
    Ok(code)
}

#[cfg(test)]
mod tests {
    use windows_sys::Win32::Security::TOKEN_ALL_ACCESS;

    use super::*;

    const NAME: &str = "os::platform::elevation::tests::a_program_is_run_without_an_administrators_rights";
    /// An argument that filters out no test, and tells the second run from the first.
    const SECOND_RUN: &str = "--skip=a \"second\" run\\";

    #[test]
    #[ignore = "needs an administrator's rights"]
    fn a_program_is_run_without_an_administrators_rights() {
        let token = access::own_token(TOKEN_ALL_ACCESS).unwrap();
        if std::env::args().any(|word| word == SECOND_RUN) {
            #[expect(clippy::exit, reason = "the first run reads the verdict from the exit code")]
            std::process::exit(if is_administrator(&token).unwrap() { 41 } else { 42 });
        }
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(["--ignored", "--exact", NAME, SECOND_RUN]);
        assert_eq!(run_as(&token, &again).unwrap(), 41);
        assert_eq!(run_as(&as_plain_user(&token).unwrap(), &again).unwrap(), 42);
    }
}
