//! Access lists, and whom a process runs as. The lists are written in SDDL, the system's own notation.

#![expect(unsafe_code, reason = "std knows nothing of access lists and tokens")]

use std::{
    ffi::c_void,
    io,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    path::Path,
    ptr::{null, null_mut},
};

use widestring::{U16CStr, U16CString};
use windows_sys::Win32::{
    Foundation::{HANDLE, LocalFree},
    Security::{
        ACL,
        Authorization::{
            ConvertSecurityDescriptorToStringSecurityDescriptorW, ConvertSidToStringSidW,
            ConvertStringSecurityDescriptorToSecurityDescriptorW, GetNamedSecurityInfoW, SDDL_REVISION_1,
            SE_FILE_OBJECT, SetNamedSecurityInfoW,
        },
        DACL_SECURITY_INFORMATION, GetSecurityDescriptorDacl, GetTokenInformation, PROTECTED_DACL_SECURITY_INFORMATION,
        TOKEN_QUERY, TOKEN_USER, TokenUser,
    },
    System::Threading::{GetCurrentProcess, OpenProcessToken},
};

use super::check;

/// Everyone, and the users that are authenticated, local, interactive, of the domain, guests or anonymous.
const OTHER_USERS: [&str; 7] = ["WD", "AU", "BU", "IU", "DU", "BG", "AN"];

/// Memory that the system allocated for us.
pub(super) struct Allocated(pub *mut c_void);

impl Drop for Allocated {
    fn drop(&mut self) {
        // SAFETY: the pointer is null, or was returned by a call that asks for this release.
        unsafe { LocalFree(self.0) };
    }
}

pub(super) fn token_of(process: HANDLE, rights: u32) -> io::Result<OwnedHandle> {
    let mut token = null_mut();
    // SAFETY: the handle is owned here only if the call succeeded.
    unsafe { check(OpenProcessToken(process, rights, &mut token)).map(|()| OwnedHandle::from_raw_handle(token)) }
}

pub(super) fn own_token(rights: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call takes nothing, and its handle needs no release.
    token_of(unsafe { GetCurrentProcess() }, rights)
}

/// The id of a token's user, as SDDL writes it.
pub(super) fn user_of(token: &OwnedHandle) -> io::Result<String> {
    let mut buffer = [0u64; 32];
    let mut length = 0;
    let mut text = null_mut();
    // SAFETY: the buffer is aligned, and larger than any user's record. The text is read before it is released.
    unsafe {
        let size = size_of_val(&buffer) as u32;
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, buffer.as_mut_ptr().cast(), size, &mut length))?;
        check(ConvertSidToStringSidW((*buffer.as_ptr().cast::<TOKEN_USER>()).User.Sid, &mut text))?;
        let _text = Allocated(text.cast());
        Ok(U16CStr::from_ptr_str(text).to_string_lossy())
    }
}

/// An access list that admits only this user, the system and administrators. `inheritance` holds the SDDL flags that
/// say whether files and subfolders inherit it.
pub(super) fn for_this_user(inheritance: &str) -> io::Result<U16CString> {
    let user = user_of(&own_token(TOKEN_QUERY)?)?;
    let entries = [user.as_str(), "SY", "BA"].map(|who| format!("(A;{inheritance};GA;;;{who})"));
    Ok(U16CString::from_str_truncate(format!("D:{}", entries.concat())))
}

/// Converts an access list from SDDL to the system's binary form, and runs `act` with it.
pub(super) fn with_list(sddl: &U16CStr, act: impl FnOnce(*mut ACL) -> io::Result<()>) -> io::Result<()> {
    let mut descriptor = Allocated(null_mut());
    let mut list = null_mut();
    let mut present = 0;
    let mut defaulted = 0;
    // SAFETY: the list lies within the descriptor, which lives until `act` has returned.
    unsafe {
        let text = sddl.as_ptr();
        let out = &mut descriptor.0;
        check(ConvertStringSecurityDescriptorToSecurityDescriptorW(text, SDDL_REVISION_1, out, null_mut()))?;
        check(GetSecurityDescriptorDacl(descriptor.0, &mut present, &mut list, &mut defaulted))?;
    }
    act(list)
}

fn check_code(code: u32, folder: &Path) -> io::Result<()> {
    let error = io::Error::from_raw_os_error(code.cast_signed());
    let named = || io::Error::new(error.kind(), format!("the access list of {}: {error}", folder.display()));
    if code == 0 { Ok(()) } else { Err(named()) }
}

fn set_list(folder: &Path, sddl: &U16CStr) -> io::Result<()> {
    let name = U16CString::from_os_str_truncate(folder);
    let what = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
    with_list(sddl, |list| {
        // SAFETY: the name and the list outlive the call.
        let code =
            unsafe { SetNamedSecurityInfoW(name.as_ptr(), SE_FILE_OBJECT, what, null_mut(), null_mut(), list, null()) };
        check_code(code, folder)
    })
}

/// Shuts other users out of a folder. One that is private already, as under the user's profile, is left alone, so that
/// it keeps inherited rights such as a sandbox's right to read.
pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    if is_private(folder)? { Ok(()) } else { set_list(folder, &for_this_user("OICI")?) }
}

pub(crate) fn is_private(folder: &Path) -> io::Result<bool> {
    let name = U16CString::from_os_str_truncate(folder);
    let what = DACL_SECURITY_INFORMATION;
    let mut descriptor = Allocated(null_mut());
    let mut text = null_mut();
    // SAFETY: each result is checked, and read before it is released.
    let sddl = unsafe {
        let owner = null_mut();
        let group = null_mut();
        let list = null_mut();
        let audits = null_mut();
        let code =
            GetNamedSecurityInfoW(name.as_ptr(), SE_FILE_OBJECT, what, owner, group, list, audits, &mut descriptor.0);
        check_code(code, folder)?;
        let convert = ConvertSecurityDescriptorToStringSecurityDescriptorW;
        check(convert(descriptor.0, SDDL_REVISION_1, what, &mut text, null_mut()))?;
        let _text = Allocated(text.cast());
        U16CStr::from_ptr_str(text).to_string_lossy()
    };
    let mut admitted = sddl.split(['(', ')']).filter(|it| it.starts_with("A;")).filter_map(|it| it.rsplit(';').next());
    Ok(!admitted.any(|who| OTHER_USERS.contains(&who)))
}

#[cfg(test)]
mod tests {
    use windows_sys::Win32::Security::SetFileSecurityW;

    use super::*;

    /// Sets a list as it is. Through `set_list`, Wine would add the parent's entries to it.
    fn give(folder: &Path, sddl: &str) {
        let (name, sddl) = (U16CString::from_os_str_truncate(folder), U16CString::from_str_truncate(sddl));
        let mut descriptor = Allocated(null_mut());
        // SAFETY: the name and the descriptor outlive the calls.
        unsafe {
            let convert = ConvertStringSecurityDescriptorToSecurityDescriptorW;
            check(convert(sddl.as_ptr(), SDDL_REVISION_1, &mut descriptor.0, null_mut())).unwrap();
            check(SetFileSecurityW(name.as_ptr(), DACL_SECURITY_INFORMATION, descriptor.0)).unwrap();
        }
    }

    #[test]
    fn a_folder_that_everyone_may_read_is_made_private() {
        let (parent, ours) = (tempfile::tempdir().unwrap(), for_this_user("OICI").unwrap().to_string_lossy());
        let folder = parent.path().join("root");
        fs_err::create_dir(&folder).unwrap();
        give(parent.path(), &ours);
        give(&folder, &format!("{ours}(A;OICI;GRGX;;;WD)"));
        assert!(!is_private(&folder).unwrap());
        make_private(&folder).unwrap();
        assert!(is_private(&folder).unwrap());
        fs_err::write(folder.join("key"), "still ours").unwrap();
    }
}
