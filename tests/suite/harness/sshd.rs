//! OpenSSH's own server on loopback, with throwaway keys. nss_wrapper gives it a user `dev` whose home is a scratch one.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use super::{
    Machine, Run, eventually,
    machine::{all_processes, signal},
    proxy::Proxy,
    real_program,
};

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Makes a key pair at `path` under the machine's home, and returns the public key's line.
pub(crate) fn keygen(machine: &Machine, path: &str, options: &[&str]) -> String {
    let file = machine.write(path, "");
    fs::remove_file(&file).unwrap();
    let mut command = machine.command(real_program("ssh-keygen"));
    Run::of(command.args(["-q", "-t", "ed25519", "-N", "", "-C", "test", "-f"]).arg(&file).args(options), b"").ok();
    machine.read(format!("{path}.pub")).trim().into()
}

/// `program`, seeing only the users `dev` and `sshd`.
pub(crate) fn with_test_users(machine: &Machine, program: &str) -> Command {
    let owner = machine.home.metadata().unwrap();
    let (uid, gid, home) = (owner.uid(), owner.gid(), machine.home.display());
    let users = format!("dev:x:{uid}:{gid}::{home}:/bin/bash\nsshd:x:65533:65534::/run/sshd:/usr/sbin/nologin\n");
    // The password is `opensesame`.
    let hash = "$6$axiowl$iuNQRlH2otJ5dz/rb3B07TRmcRbRRZwLZozOzgqdjuJ1inB7CfzqVRkXhnmGk7xeV/GhVn39zPHQwEHPdrZv70";
    let mut command = machine.command(real_program(program));
    command.env("LD_PRELOAD", "libnss_wrapper.so");
    command.env("NSS_WRAPPER_PASSWD", machine.write("sshd/passwd", users));
    command.env("NSS_WRAPPER_SHADOW", machine.write("sshd/shadow", format!("dev:{hash}:19000:0:99999:7:::\n")));
    command.env("NSS_WRAPPER_GROUP", machine.write("sshd/group", format!("dev:x:{gid}:\n")));
    command
}

pub(crate) struct Sshd {
    pub port: u16,
    pub host_key: String,
    pub log: PathBuf,
    command: Command,
    process: Option<Child>,
}

impl Sshd {
    pub(crate) fn start(machine: &Machine) -> Self {
        Self::start_with(machine, "", &[])
    }

    /// `settings` come first in `sshd_config`, so they win. `env` is added to the server's own environment.
    pub(crate) fn start_with(machine: &Machine, settings: &str, env: &[(&str, &str)]) -> Self {
        let folder = machine.home.join("sshd");
        if !folder.join("host").exists() {
            keygen(machine, "sshd/host", &[]);
        }
        let session: Vec<_> = machine.env.iter().map(|(name, value)| format!("\"{name}={value}\"")).collect();
        // Another test may take the port between our finding it free and the server binding it.
        eventually("sshd has a port", || {
            let port = free_port();
            let config = format!(
                "{settings}\nListenAddress 127.0.0.1:{port}\nHostKey {}/host\nPidFile none\nStrictModes no\nUsePAM no\n\
                 PermitRootLogin yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nLogLevel VERBOSE\n\
                 SetEnv {}\n",
                folder.display(),
                session.join(" "),
            );
            let log = folder.join(format!("{port}.log"));
            let mut command = with_test_users(machine, "sshd");
            command.envs(env.iter().copied()).stdout(Stdio::null());
            command.args(["-D", "-f"]).arg(machine.write(format!("sshd/{port}.conf"), config)).arg("-E").arg(&log);
            let mut sshd =
                Self { port, host_key: machine.read("sshd/host.pub").trim().into(), log, command, process: None };
            sshd.listen().then_some(sshd)
        })
    }

    fn listen(&mut self) -> bool {
        let started = |log: &Path| fs::read_to_string(log).unwrap_or_default().matches("Server listening").count();
        let before = started(&self.log);
        let process = self.process.insert(self.command.spawn().unwrap());
        let listens = eventually("sshd starts", || match process.try_wait().unwrap() {
            Some(_) => Some(false),
            None => (started(&self.log) > before).then_some(true),
        });
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        assert!(listens || log.contains("Address already in use"), "sshd did not start: {log}");
        listens
    }

    /// Starts it again on the same port.
    pub(crate) fn restart(&mut self) {
        self.stop();
        super::until("sshd has its port again", || self.listen());
    }

    /// Ends the server and its connections.
    pub(crate) fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            signal("KILL", &family(&process.id().to_string()));
            process.wait().unwrap();
        }
    }

    pub(crate) fn destination(&self) -> String {
        format!("ssh://dev@127.0.0.1:{}", self.port)
    }

    pub(crate) fn known_hosts_line(&self) -> String {
        format!("[127.0.0.1]:{} {}\n", self.port, self.host_key)
    }

    pub(crate) fn logins(&self) -> usize {
        let log = fs::read_to_string(&self.log).unwrap();
        log.lines().filter(|line| line.starts_with("Accepted ") && line.contains(" for dev from ")).count()
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A process and its descendants.
fn family(id: &str) -> Vec<String> {
    let (all, mut family, mut next) = (all_processes(), vec![id.to_owned()], 0);
    while let Some(parent) = family.get(next).cloned() {
        let children = all.processes().values().filter(|it| it.parent().is_some_and(|id| id.to_string() == parent));
        family.extend(children.map(|child| child.pid().to_string()));
        next += 1;
    }
    family
}

/// Gives `client` the ordinary SSH access to `server` that a user would have, without joining the nodes.
pub(crate) fn give_access(client: &Machine, server: &Machine, sshd: &Sshd) {
    if !client.home.join(".ssh/id_ed25519").exists() {
        keygen(client, ".ssh/id_ed25519", &[]);
    }
    server.write(".ssh/authorized_keys", server.read(".ssh/authorized_keys") + &client.read(".ssh/id_ed25519.pub"));
    client.write(".ssh/known_hosts", client.read(".ssh/known_hosts") + &sshd.known_hosts_line());
}

/// Has `client` add `server` by way of a proxy in front of its sshd.
#[track_caller]
pub(crate) fn join_through(proxy: &Proxy, client: &Machine, server: &Machine, sshd: &Sshd) {
    give_access(client, server, sshd);
    client.axiowl(&["node", "add", &format!("ssh://dev@127.0.0.1:{}", proxy.port), "--host-key", &sshd.host_key]).ok();
}

/// Starts an sshd for `server`, and has `client` add it under `name`.
#[track_caller]
pub(crate) fn join(client: &Machine, server: &Machine, name: &str) -> Sshd {
    let sshd = Sshd::start(server);
    give_access(client, server, &sshd);
    let identity = client.home.join(".ssh/id_ed25519");
    client.axiowl(&["node", "add", &sshd.destination(), "--name", name, "--identity", identity.to_str().unwrap()]).ok();
    sshd
}
