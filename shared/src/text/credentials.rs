//! Removes credentials from the URLs that package managers use as versions, lock file keys and directory names.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

/// Captures a URL's scheme (1), user information (2), host and path (3), and fragment (4). Parameters are matched but
/// not captured. A password may contain a `/`.
static URL_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let user_information = r#"[^\s"/?#]*@|[^\s"/?#:@]*:[^\s"/@]*[^\s"/@0-9][^\s"@]*@"#;
    let path = r#"[^\s"?#;]*"#;
    let query = r#"[?;][^\s#"]*"#;
    let fragment = r##"#[^\s"?;]*"##;
    compile_regex(&format!(
        r#"([A-Za-z][A-Za-z+]*://)({user_information})?({path})(?:{query})?(?:({fragment})(?:{query})?)?"#
    ))
});

/// Other spellings of user information and queries. Each pattern captures the text around the credential.
static OTHER_CREDENTIAL_PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        // Percent-encoded, as in Yarn's locators.
        r"(?i)(%3A%2F%2F)(?:[^\s%]|%3A|%25)*%40",
        r#"(?i)(%3A%2F%2F[^\s"&]*?)%3F[^\s"&#]*"#,
        // In pnpm's directory names, where `+` stands for each of `:`, `/` and `?`.
        r"(?i)((?:https?|ssh|git)\+\+\+)(?:[^\s/.+@]+(?:\+[^\s/+@]+)?|[^\s/+@]+\+[^\s/.+@]+)@([^\s/+@_]*\.[a-z]+\+)",
        r#"(?i)((?:https?|ssh|git)\+\+\+[^\s"/=]*)\+[^\s"/+=]+=[^\s"/\\]*"#,
        // In scp's syntax, which has no scheme.
        r#"(^|[\s"@+])[\w.-]+:[^\s"/:@]+@([\w-]+(?:\.[\w-]+)*\.[A-Za-z]+:)"#,
    ]
    .map(compile_regex)
});

/// Matches a URL from its `://` to its end.
static URL_REST_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#"://[^\s"]*"#));

/// A fragment is a commit or a selector, except for those of its parameters that are named as secrets.
static NAMED_SECRET_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i)[#&][\w-]*(?:token|key|secret|password|auth|sig)[\w-]*=[^&]*"));

/// The minimum length of a path segment that is treated as a token. Some registries put a token in each tarball path.
const MIN_TOKEN_LENGTH: usize = 16;
const COMMIT_HASH_LENGTH: usize = 40;

fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a valid constant")
}

/// Returns `true` if [`redact_credentials`] could change `text`. This check is much faster, and false for nearly every
/// field.
pub fn may_contain_url(text: &str) -> bool {
    memchr::memchr3(b':', b'%', b'+', text.as_bytes()).is_some()
        && (["://", "+++", "%2F%2F", "%2f%2f"].iter().any(|separator| text.contains(separator))
            || text.split_once('@').is_some_and(|(_, rest)| rest.contains(':')))
}

/// Returns `text` without the user information, the query and the token-like path segments of each URL in it.
pub fn redact_credentials(text: &str) -> Cow<'_, str> {
    if !may_contain_url(text) {
        return text.into();
    }
    let without_userinfo = URL_PATTERN.replace_all(text, |url: &Captures| {
        // `git@` is the standard account of git hosts, and is not a secret.
        let account = url.get(2).map(|group| group.as_str()).filter(|account| *account == "git@");
        let fragment = url.get(4).map_or("", |group| group.as_str());
        format!("{}{}{}{fragment}", &url[1], account.unwrap_or_default(), redact_path(&url[3]))
    });
    let without_other_credentials = OTHER_CREDENTIAL_PATTERNS
        .iter()
        .fold(without_userinfo.into_owned(), |text, pattern| pattern.replace_all(&text, "$1$2").into());
    let remove_named_secrets = |url: &Captures| NAMED_SECRET_PATTERN.replace_all(&url[0], "").into_owned();
    URL_REST_PATTERN.replace_all(&without_other_credentials, remove_named_secrets).into_owned().into()
}

/// Replaces the token-like segments of `path`, which starts with the host. The last segment, and the package name
/// before a `/-/`, are never tokens.
fn redact_path(path: &str) -> String {
    let segments: Vec<&str> = path.split('/').collect();
    let redacted = segments.iter().enumerate().map(|(index, &segment)| {
        let may_be_token = index > 0 && segments.get(index + 1).is_some_and(|next| *next != "-");
        if may_be_token && is_token_like(segment) { "redacted" } else { segment }
    });
    redacted.collect::<Vec<_>>().join("/")
}

fn is_token_like(segment: &str) -> bool {
    let contains = |predicate: fn(&u8) -> bool| segment.as_bytes().iter().any(predicate);
    let is_random_text =
        contains(u8::is_ascii_uppercase) && contains(u8::is_ascii_lowercase) && contains(u8::is_ascii_digit);
    let is_hex_key =
        segment.len() != COMMIT_HASH_LENGTH && segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    segment.len() >= MIN_TOKEN_LENGTH && !segment.starts_with('@') && (is_random_text || is_hex_key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_removed_and_the_rest_is_kept() {
        for (text, expected) in [
            ("git+https://ci:SECRET@git.example/a/b.git#abc", "git+https://git.example/a/b.git#abc"),
            ("https://SECRET@git.example/a.git", "https://git.example/a.git"),
            ("https://a@b.example:SEC@RET@git.example/a.git", "https://git.example/a.git"),
            ("https://ci:SEC/RET@git.example/a.git", "https://git.example/a.git"),
            ("https://files.example/q-1.0.0.tgz?token=SECRET#sha", "https://files.example/q-1.0.0.tgz#sha"),
            (
                "https://r.example/sEcr3tsEcr3tsEcr3t/me/a/-/a-1.0.0.tgz",
                "https://r.example/redacted/me/a/-/a-1.0.0.tgz",
            ),
            ("1.0.0(peer@https://ci:SECRET@h.example/p.tgz)", "1.0.0(peer@https://h.example/p.tgz)"),
            (
                "npm:1.0.0::__archiveUrl=https%3A%2F%2Fci%3ASECRET%40h.example",
                "npm:1.0.0::__archiveUrl=https%3A%2F%2Fh.example",
            ),
            ("/.pnpm/a@git+https+++ci+SECRET@h.example+a.git/x", "/.pnpm/a@git+https+++h.example+a.git/x"),
            ("/.pnpm/a@git+https+++first.last+SECRET@h.example+a.git/x", "/.pnpm/a@git+https+++h.example+a.git/x"),
            ("/.pnpm/a@https+++h.example+a.tgz+token=SECRET/x", "/.pnpm/a@https+++h.example+a.tgz/x"),
            (
                "__archiveUrl=https%3A%2F%2Fh.example%2Fa.tgz%3Ft%3DSECRET",
                "__archiveUrl=https%3A%2F%2Fh.example%2Fa.tgz",
            ),
            (
                "https://r.example/1B2C3D4E-AAAA-BBBB-CCCC-1234567890AB/a/-/a.tgz",
                "https://r.example/redacted/a/-/a.tgz",
            ),
            ("https://h.example/a.tgz;token=SECRET", "https://h.example/a.tgz"),
            ("https://h.example/a.git#token=SECRET", "https://h.example/a.git"),
            ("https://h.example/a.git#key=SECRET&token=SECRET", "https://h.example/a.git"),
            ("https://h.example/a.git#main&sig=SECRET&path=b&auth=SECRET", "https://h.example/a.git#main&path=b"),
            ("https://h.example/a.git#main?t=SECRET", "https://h.example/a.git#main"),
            ("ci:SECRET@git.example:a/b.git", "git.example:a/b.git"),
            (r#"{"a":"https://ci:SECRET@h.example?b","c":"d@e"}"#, r#"{"a":"https://h.example","c":"d@e"}"#),
        ] {
            assert_eq!(redact_credentials(text), expected);
            assert_eq!(redact_credentials(expected), expected);
        }
    }

    #[test]
    fn text_without_credentials_is_unchanged() {
        for text in [
            "git+ssh://git@git.example/a/b.git#abc",
            "https://r.example:8443/@scope/a/-/a-1.0.0.tgz",
            "https://code.example/a/b/0123456789abcdef0123456789abcdef01234567/b.tgz",
            "/.pnpm/a@https+++r.example+@scope+a_react@18.0.0/x",
            "1.0.0+build",
            "git@git.example:a/b.git",
            "npm:a@1.0.0",
            "https://git.example/a.git#commit=abc",
            "/.pnpm/a@https+++r.example+a_react@18.0.0/x",
            "registry.example/a:1@sha256:abc",
        ] {
            assert_eq!(redact_credentials(text), text);
        }
    }
}
