//! `node name`, once peers know the node.

use serde_json::{Value, json};

use super::{ECHO, Pair, lists, mailboxes};
use crate::harness::{Machine, sshd::join, until};

fn names(machine: &Machine) -> Vec<Value> {
    machine.json(&["list", "nodes"]).ok().lines().iter().map(|node| node["name"].clone()).collect()
}

#[test]
#[ignore = "needs OpenSSH"]
fn both_ends_are_renamed_with_mail_in_flight_and_nothing_is_lost() {
    for options in [&[][..], &["--no-pair"]] {
        let mut pair = Pair::new();
        pair.gpu.command_agent("slow", &format!("until [ -e go ]; do sleep 0.1; done\n{ECHO}"));
        pair.add(options).ok();
        let held = pair.laptop.send("slow", "held there");
        pair.laptop.receipt_with(&held, "held_by", "gpu");
        pair.sshd.stop();
        let (laptop, gpu) = (&pair.laptop, &pair.gpu);
        let (out, back) = (laptop.send("me@gpu", "waits here"), gpu.send("me@laptop", "waits there"));
        assert!(laptop.axiowl(&["node", "name", "desk"]).ok().stderr.contains("gpu learns the new name when"));
        gpu.axiowl(&["node", "name", "big"]).ok();
        pair.sshd.restart();

        laptop.axiowl(&["node", "verify"]).ok();
        until("each knows the other's name", || names(laptop) == ["big"] && names(gpu) == ["desk"]);
        assert_eq!(laptop.receipt_with(&out, "state", "accepted_by_provider")["to"], "me@big");
        gpu.receipt_with(&back, "state", "accepted_by_provider");
        assert_eq!([&gpu.mail(1)[0]["from"], &laptop.mail(1)[0]["from"]], ["me@desk", "me@big"]);
        gpu.write("go", "");
        let reply = &laptop.mail(1)[0];
        assert_eq!(
            [&reply["from"], &reply["to"], &reply["reply_to"]],
            [&json!("slow@big"), &json!("me@desk"), &json!(held)]
        );
        assert!(lists(laptop, "slow@big"));

        pair.add(options).ok();
        ["me@big", "me@gpu"].iter().for_each(|address| drop(laptop.send_and_wait(address, "x").ok()));
        assert_eq!((names(laptop), names(gpu)), (vec![json!("big")], vec![json!("desk")]));
        laptop.axiowl(&["node", "remove", "big"]).ok();
        assert!(names(gpu).is_empty() && !gpu.read(".ssh/authorized_keys").contains("restrict"));
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_new_name_crosses_a_hub_keeps_its_grants_and_takes_no_other_nodes() {
    let (laptop, gpu, ci) = (Machine::named("laptop"), Machine::named("gpu"), Machine::named("ci"));
    let _servers = [join(&laptop, &gpu, "gpu"), join(&laptop, &ci, "ci")];
    mailboxes(&ci, &["tester"]);
    laptop.axiowl(&["node", "allow", "gpu", "--forward", "ci"]).ok();
    until("ci hears of gpu", || names(&ci).contains(&json!("gpu")));
    ci.axiowl(&["node", "allow", "gpu", "tester"]).ok();

    gpu.axiowl(&["node", "name", "big"]).ok();
    until("ci learns the name", || names(&ci).contains(&json!("big")));
    gpu.send_and_wait("tester@ci", "x").ok();
    assert_eq!(ci.json(&["inbox", "tester"]).ok().one()["from"], "me@big");

    ci.json(&["node", "name", "big"]).refused("invalid_input", &["a peer's name"]);
    laptop.axiowl(&["node", "remove", "ci"]).ok();
    gpu.axiowl(&["node", "remove", "ci"]).ok();
    gpu.axiowl(&["node", "name", "ci"]).ok();
    laptop.axiowl(&["node", "verify"]).ok();
    assert_eq!(names(&laptop), ["big"], "what was meant for the removed node must not go to this one");
}
