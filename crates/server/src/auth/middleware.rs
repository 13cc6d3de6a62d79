//! The middleware that handles the sign-in link and rejects requests that have no session.
//!
//! After sign-in, a visitor is redirected to the page that they first requested, and never to another origin.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, Method, header::ACCEPT},
    middleware::Next,
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use cookie::time::Duration;

use super::{
    cookies::{build_cookie_header, find_cookies},
    sign_in::{SIGN_IN_PATH, SignIn},
};
use crate::console::{link::Link, page::PageError};

const MAX_RETURN_URL_BYTES: usize = 16 << 10;
const RETURN_COOKIE_TTL: Duration = Duration::minutes(10);

pub(crate) async fn require_session(
    State(sign_in): State<Arc<SignIn>>,
    link: Link,
    request: Request,
    next: Next,
) -> Response {
    if link.path == SIGN_IN_PATH {
        return start_session(&sign_in, &link, request.headers());
    }
    let has_session = find_cookies(request.headers(), &sign_in.session_cookie_name)
        .any(|cookie| sign_in.is_valid_token(cookie.value()));
    if has_session { next.run(request).await } else { reject_request(&sign_in, &link, &request) }
}

/// Exchanges the token in `link` for a session cookie, and redirects to the stored return URL or the start page.
fn start_session(sign_in: &SignIn, link: &Link, headers: &HeaderMap) -> Response {
    if !sign_in.is_valid_token(link.get("token")) {
        return PageError::InvalidToken.into_response();
    }
    let return_url = find_cookies(headers, &sign_in.return_cookie_name)
        .find_map(|cookie| sign_in.find_return_url(cookie.value()))
        .unwrap_or_else(|| Link::new("/").with("watch", link.get("watch")).to_string());
    let cookie_headers = [
        build_cookie_header(headers, &sign_in.session_cookie_name, &sign_in.token, None),
        build_cookie_header(headers, &sign_in.return_cookie_name, "", Some(Duration::ZERO)),
    ];
    (AppendHeaders(cookie_headers), Redirect::to(&return_url)).into_response()
}

/// Responds with 401. If `request` is for a page, stores its URL as the return URL.
fn reject_request(sign_in: &SignIn, link: &Link, request: &Request) -> Response {
    let headers = request.headers();
    // A browser also requests icons, whose URLs must not replace the page's.
    let is_page_request = request.method() == Method::GET
        && headers.get(ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"text/html"));
    let url = link.to_string();
    if !is_page_request || url.len() > MAX_RETURN_URL_BYTES || !is_same_origin(&url) {
        return PageError::Unauthenticated.into_response();
    }
    let url_id = sign_in.store_return_url(url);
    let cookie_header = build_cookie_header(headers, &sign_in.return_cookie_name, &url_id, Some(RETURN_COOKIE_TTL));
    (AppendHeaders([cookie_header]), PageError::Unauthenticated).into_response()
}

/// Returns `true` if a redirect to the relative URL `url` can only lead to this server.
fn is_same_origin(url: &str) -> bool {
    let path = url.split_once('?').map_or(url, |(path, _query)| path);
    let Some(page_name) = path.strip_prefix('/') else {
        return false;
    };
    page_name.chars().all(|character| character.is_ascii_lowercase() || character == '.')
        && url.bytes().all(|byte| byte.is_ascii_graphic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn console_urls_are_same_origin() {
        for url in ["/", "/report.html", "/machine?id=DEV-1&tab=runs"] {
            assert!(is_same_origin(url), "{url}");
        }
    }

    #[test]
    fn other_urls_are_not_same_origin() {
        for url in ["", "//example.invalid", "/\\example.invalid", "https://example.invalid/", "/?q=a b"] {
            assert!(!is_same_origin(url), "{url}");
        }
    }
}
