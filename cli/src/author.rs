//! Identifies the author of a decision on a local store. The name comes from the operating system, because any caller
//! can set `$USER`.

use std::fs;

/// Returns the process's account name, or `LOGIN as ACCOUNT` if another account opened the session (`sudo`, `su`).
pub fn get_local_author() -> String {
    format_author(read_login_uid(), uzers::get_current_uid())
}

/// Reads the audit uid that Linux assigns at login and preserves across `sudo`. Returns `None` on other systems and
/// outside a login session.
fn read_login_uid() -> Option<u32> {
    let login_uid = fs::read_to_string("/proc/self/loginuid").ok()?.trim().parse().ok()?;
    (login_uid != u32::MAX).then_some(login_uid)
}

fn format_author(login_uid: Option<u32>, process_uid: u32) -> String {
    match login_uid {
        Some(login_uid) if login_uid != process_uid => {
            format!("{} as {}", get_account_name(login_uid), get_account_name(process_uid))
        }
        _ => get_account_name(process_uid),
    }
}

fn get_account_name(uid: u32) -> String {
    uzers::get_user_by_uid(uid).map_or_else(|| format!("uid {uid}"), |user| user.name().to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn author_includes_the_login_account_only_if_it_differs() {
        const UNNAMED_UID: u32 = 1_987_654_321;
        assert_eq!(format_author(None, 0), "root");
        assert_eq!(format_author(Some(0), 0), "root");
        assert_eq!(format_author(Some(UNNAMED_UID), 0), "uid 1987654321 as root");
    }
}
