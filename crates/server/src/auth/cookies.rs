//! Parses request cookies and builds `Set-Cookie` headers. All of the console's cookies have the same attributes,
//! except for their lifetime.

use axum::http::{
    HeaderMap, HeaderName,
    header::{COOKIE, SET_COOKIE},
};
use cookie::{Cookie, SameSite, time::Duration};

/// Returns every cookie named `name`. A request may have several, and malformed ones are skipped.
pub(super) fn find_cookies<'a>(request_headers: &'a HeaderMap, name: &'a str) -> impl Iterator<Item = Cookie<'a>> {
    request_headers
        .get_all(COOKIE)
        .iter()
        .filter_map(|header| header.to_str().ok())
        .flat_map(Cookie::split_parse)
        .filter_map(Result::ok)
        .filter(move |cookie| cookie.name() == name)
}

/// Builds a `Set-Cookie` header. If `max_age` is `None`, the cookie lasts for the browser session.
pub(super) fn build_cookie_header(
    request_headers: &HeaderMap,
    name: &str,
    value: &str,
    max_age: Option<Duration>,
) -> (HeaderName, String) {
    // A browser does not send a `Secure` cookie over plain HTTP, so the attribute is set only behind an HTTPS proxy.
    let is_https = request_headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    // With `Lax`, a link from another site, such as a chat, opens signed in.
    let mut cookie =
        Cookie::build((name, value)).path("/").http_only(true).same_site(SameSite::Lax).secure(is_https).build();
    cookie.set_max_age(max_age);
    (SET_COOKIE, cookie.to_string())
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    #[test]
    fn cookies_are_found_by_exact_name_in_every_header() {
        let mut headers = HeaderMap::new();
        headers.append(COOKIE, HeaderValue::from_static("skep-80-wanted=a; malformed; skep-80=b"));
        headers.append(COOKIE, HeaderValue::from_static("skep-8080=c;skep-80=d"));

        let values: Vec<_> = find_cookies(&headers, "skep-80").map(|cookie| cookie.value().to_owned()).collect();

        assert_eq!(values, ["b", "d"]);
    }

    #[test]
    fn cookie_is_not_secure_over_plain_http() {
        let (_, header) = build_cookie_header(&HeaderMap::new(), "skep-80", "token", None);

        assert_eq!(header, "skep-80=token; HttpOnly; SameSite=Lax; Path=/");
    }

    #[test]
    fn cookie_is_secure_behind_https_proxy() {
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-proto", HeaderValue::from_static("https"));

        let (_, header) = build_cookie_header(&headers, "skep-80-wanted", "", Some(Duration::ZERO));

        assert_eq!(header, "skep-80-wanted=; HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=0");
    }
}
