//! The MSI's life on one machine.

use std::{fs, path::Path};

use crate::harness::{
    Machine, Run, released,
    wine::{self, windows_path},
};

#[test]
#[ignore = "needs Wine and wixl"]
fn install_change_upgrade_refuse_a_downgrade_and_uninstall() {
    let desk = Machine::windows("desk");
    let wine = |arguments: &[&str]| Run::of(wine::command(&desk).args(arguments), b"");
    let msiexec = |action: &str, msi: &Path, properties: &[&str]| wine::msiexec(&desk, action, msi, properties);
    let (profile, first) = (wine::profile(), released(".msi"));
    let (root, codex, gemini) = (
        profile.join("AppData/Local/AxiOwl"),
        profile.join(".codex/config.toml"),
        profile.join(".gemini/settings.json"),
    );
    let exe = windows_path(&root.join("bin/axiowl.exe"));
    let registry = |key: &str| wine(&["reg", "query", key]).stdout;
    for vendor in ["codex", "gemini", "claude"] {
        desk.write(wine::prefix().join(format!("drive_c/windows/{vendor}.cmd")), "@exit /b 1\r\n");
    }
    desk.write(&codex, "# mine\r\n");

    msiexec("/i", &first, &[]).ok();
    assert!(desk.read(&codex).contains("mcp-server"), "a provider that is found is ticked");
    assert!(!profile.join(".gemini").exists());
    assert!(registry(r"HKCU\Environment").contains(r"AxiOwl\bin"));
    assert_eq!(desk.read(root.join("bin/manifest.json")), desk.read(released("manifest.json")));
    let for_linux = root.join("bin/axiowl-linux-x86_64");
    assert!(fs::read(&for_linux).unwrap() == fs::read(released("stage").join("axiowl-linux-x86_64")).unwrap());
    wine(&[&exe, "send", "--to", "me", "--body", "kept"]).ok();

    msiexec("/i", &first, &["ADDLOCAL=gemini_cli,serve"]).ok();
    msiexec("/i", &first, &["REMOVE=codex_cli"]).ok();
    assert!(desk.read(&codex).contains("mcp-server"), "the app's feature shares that entry");
    msiexec("/i", &first, &["REMOVE=codex"]).ok();
    let at_logon = || registry(r"HKCU\Software\Microsoft\Windows\CurrentVersion\Run").contains("serve --detach");
    assert!(desk.read(&gemini).contains("mcp-server") && at_logon());
    assert_eq!(desk.read(&codex), "# mine\r\n");
    assert!(desk.read(root.join("logs/events.jsonl")).contains(r#""event":"uninstall""#));

    let newer = desk.home.join("newer.msi");
    let mut package = desk.command(concat!(env!("CARGO_MANIFEST_DIR"), "/../installer/msi/package"));
    package.arg(released("stage")).arg(released("manifest.json")).arg("99.0.0").arg(&newer);
    Run::of(&mut package, wine(&[&exe, "list", "providers", "--json"]).ok().stdout.as_bytes()).ok();
    fs::create_dir(profile.join(".claude")).unwrap();
    msiexec("/i", &newer, &[]).ok();
    assert!(desk.read(&gemini).contains("mcp-server") && at_logon(), "choices are kept");
    assert_eq!((desk.read(&codex), fs::read_dir(profile.join(".claude")).unwrap().count()), ("# mine\r\n".into(), 0));
    assert!(wine(&[&exe, "inbox", "--all"]).ok().stdout.contains("kept"));
    assert_ne!(msiexec("/i", &first, &[]).code, Some(0));
    assert!(desk.read(&gemini).contains("mcp-server"));

    msiexec("/x", &newer, &[]).ok();
    assert!(!root.join("bin/axiowl.exe").exists() && !gemini.exists() && !at_logon());
    assert!(!registry(r"HKCU\Environment").contains("AxiOwl") && root.join("store.sqlite3").exists());
}
