//! Builds a command that runs as a given account, with that account's groups and none of skep's secrets.
//!
//! The standard library can set a child's uid and gid, but clears its supplementary groups. Root therefore starts
//! `skep-agent run-as`, which changes all three and then executes the program.

use std::{
    convert::Infallible,
    env,
    ffi::{OsStr, OsString},
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use privdrop::PrivDrop;

use crate::accounts::LocalAccount;

/// Environment variables with these prefixes may contain credentials.
const SECRET_VARIABLE_PREFIXES: [&str; 2] = ["SKEP_", "AWS_"];

/// macOS allows a process 16 groups, including its primary group.
const MAX_SUPPLEMENTARY_GROUPS: usize = if cfg!(target_os = "macos") { 15 } else { usize::MAX };

#[derive(clap::Args)]
pub struct RunAsArgs {
    uid: u32,
    gid: u32,
    program: PathBuf,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// If `account` is not the current user, the command inherits no environment at all.
pub fn build_account_command(program: &Path, account: &LocalAccount) -> io::Result<Command> {
    let mut command;
    if account.is_current_user() {
        command = Command::new(program);
        command.env_clear().envs(env::vars_os().filter(|(name, _)| !is_secret_variable(name)));
    } else {
        command = Command::new(find_own_executable()?);
        command.env_clear().env("PATH", "/usr/bin:/bin");
        command.args(["run-as", "--", &account.uid.to_string(), &account.gid.to_string()]).arg(program);
    }
    let home = account.homes.first().map_or(Path::new("/"), |home| home);
    command.env("HOME", home).env("USER", &account.name).current_dir("/");
    Ok(command)
}

pub fn find_own_executable() -> io::Result<PathBuf> {
    // `/proc/self/exe` works wherever the executable is, and also after the file has been replaced.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { env::current_exe() }
}

fn is_secret_variable(name: &OsStr) -> bool {
    SECRET_VARIABLE_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
}

impl RunAsArgs {
    /// Replaces this process, which must be root's, with the program.
    pub fn execute(self) -> Result<Infallible> {
        let Self { uid, gid, program, arguments } = self;
        let user_name = uzers::get_user_by_uid(uid).map(|user| user.name().to_owned());
        let groups = user_name.as_ref().and_then(|name| uzers::get_user_groups(name, gid)).unwrap_or_default();
        let group_names: Vec<&OsStr> = (groups.iter().filter(|group| group.gid() != gid))
            .map(|group| group.name())
            .take(MAX_SUPPLEMENTARY_GROUPS)
            .collect();
        PrivDrop::default()
            .user(user_name.unwrap_or(uid.to_string().into()))
            .group(gid.to_string())
            .group_list(&group_names)
            .fallback_to_ids_if_names_are_numeric()
            .apply()
            .with_context(|| format!("cannot change to uid {uid}"))?;
        // The lookup is by name, and a name could belong to another account.
        ensure!((uzers::get_effective_uid(), uzers::get_effective_gid()) == (uid, gid), "cannot change to uid {uid}");
        Err(Command::new(&program).args(arguments).exec())
            .with_context(|| format!("{} could not be run", program.display()))
    }
}
