//! Reduces a remote server's URL to its scheme, host and port. Any other part may be a secret.
//!
//! A URL library would normalize the host and remove a default port, and the result would differ from the scanner's.

pub enum Origin {
    Valid(String),
    /// The authority has more than a host and a port, like `host&key=value`. The scanner may report it regardless.
    Invalid(String),
}

/// Returns `None` if `url` has no authority.
pub fn parse_origin(url: &str) -> Option<Origin> {
    let (scheme, rest) = url.split_once("//")?;
    let is_scheme =
        |name: &str| name.chars().all(|character| character.is_ascii_alphanumeric() || "+-.".contains(character));
    if !scheme.is_empty() && !scheme.strip_suffix(':').is_some_and(is_scheme) {
        return None;
    }
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let origin = format!("{}//{authority}", scheme.to_ascii_lowercase());
    // In `https://sec/ret@host`, what looks like a host with no domain is the start of a credential.
    let may_be_credential = !authority.contains(['.', '['])
        && !authority.starts_with("localhost")
        && rest.split_once(['/', '?', '#']).is_some_and(|(_, path)| path.contains('@'));
    Some(if is_host_and_port(authority) && !may_be_credential {
        Origin::Valid(origin)
    } else {
        Origin::Invalid(origin)
    })
}

fn is_host_and_port(authority: &str) -> bool {
    let without_port = authority.trim_end_matches(|character: char| character.is_ascii_digit()).strip_suffix(':');
    let host = without_port.unwrap_or(authority);
    match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => {
            !host.is_empty() && host.chars().all(|character| character.is_alphanumeric() || "-._".contains(character))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credential_with_a_slash_is_not_taken_for_the_host() {
        assert!(matches!(parse_origin("https://sec/ret@notes.example/"), Some(Origin::Invalid(_))));
        assert!(matches!(parse_origin("https://notes.example/@moss/fern"), Some(Origin::Valid(_))));
    }
}
