//! The vendors' own Windows builds that can run a turn under Wine, with the scripted model.

use serde_json::Value;

use crate::{
    harness::{
        Machine,
        model::{DONE, Model, cut_off_the_web},
        wine::{self, windows_path},
    },
    providers::{
        acp::Cline,
        opencode::{OpenCode, Second},
        rig::Vendor,
    },
};

fn desk_with<V: Vendor>(variable: &str) -> (Machine, Model) {
    let mut desk = Machine::windows("desk");
    let model = equip::<V>(&mut desk, variable);
    (desk, model)
}

/// Gives a Windows node the vendor's program from the folder that `variable` names.
pub(crate) fn equip<V: Vendor>(desk: &mut Machine, variable: &str) -> Model {
    let before = desk.env.clone();
    cut_off_the_web(desk);
    // Wine has one home for all tests.
    for name in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "CLINE_DIR"] {
        let folder = if name == "XDG_CONFIG_HOME" { ".config".into() } else { format!("Zoë's {name}") };
        desk.env.insert(name.into(), windows_path(&desk.home.join(folder)));
    }
    let programs = std::env::var(variable).expect("`tests/run windows` installs it");
    desk.env.insert("WINEPATH".into(), windows_path(programs.as_ref()));
    let program = V::HEADLESS[0];
    desk.script(
        program,
        &format!("WINEPREFIX='{}' WINEDEBUG=-all exec wine {program} \"$@\"", wine::prefix().display()),
    );
    let model = Model::start(V::WIRE);
    V::configure(desk, &model);

    // On Windows a new terminal's variables come from the registry, which the tests share too.
    let added = desk.env.iter().filter(|(name, _)| !before.contains_key(*name) && *name != "WINEPATH");
    let added = String::from_iter(added.map(|(name, value)| format!("{name} = {}\n", Value::from(value.as_str()))));
    let config = desk.state("config.toml");
    desk.write(&config, format!("{}\n[providers.{}.env]\n{added}", desk.read(&config), V::PROVIDER));
    model
}

fn create_helper(desk: &Machine, provider: &str) {
    let project = windows_path(desk.write("my project/notes.txt", "").parent().unwrap());
    desk.axiowl(&["create", "--provider", provider, "--name", "helper", "--cwd", &project]).ok();
}

fn replies_as_itself<V: Vendor>(variable: &str) {
    let (desk, _model) = desk_with::<V>(variable);
    desk.axiowl(&["install", "--provider", V::PROVIDER]).ok();
    create_helper(&desk, V::PROVIDER);
    let reply = desk.json(&["ask", "--to", "helper", "--body", "REPLY Grüße", "--timeout", "120s"]).ok().one();
    assert_eq!([&reply["from"], &reply["identity"], &reply["body"]], ["helper@desk", "verified", "Grüße"]);
    assert_eq!(reply["outcome"], "replied");
}

#[test]
#[ignore = "needs Wine and OpenCode for Windows"]
fn opencode_1_replies_as_itself() {
    replies_as_itself::<OpenCode>("AXIOWL_TEST_WINDOWS_OPENCODE");
}

#[test]
#[ignore = "needs Wine and OpenCode for Windows"]
fn opencode_2_replies_as_itself() {
    replies_as_itself::<Second>("AXIOWL_TEST_WINDOWS_OPENCODE_2");
}

#[test]
#[ignore = "needs Wine and Cline for Windows"]
fn cline_answers_over_acp() {
    let (desk, model) = desk_with::<Cline>("AXIOWL_TEST_WINDOWS_CLINE");
    let (config, folder) = (desk.state("config.toml"), &desk.env["WINEPATH"]);
    desk.write(&config, format!("{}\n[providers.cline]\nprogram = '{folder}\\cline.exe'\n", desk.read(&config)));
    create_helper(&desk, Cline::PROVIDER);
    let asked = desk.axiowl(&["ask", "--to", "helper", "--body", "Grüße", "--timeout", "120s"]).exits(3);
    assert_eq!(asked.stdout.trim_end(), DONE, "{asked:#?}");
    model.hears("Grüße");
}
